# czsl train --config THIS_FILE (add --on val to replay the validation score)
format: 1
method: gp-lda
data:
  dataset: demo
  features:
  attributes:
  folder:
  fingerprint: 4f8978aa01965965
  synthetic: true
protocol:
  setting: static
  tasks: 3
  classes: 12
  split: stratified
  split_seed: 0
  order_seed:
  select_on: stream
params:
  seen_offset: 0.02000117301940918
  power: 0.5
  attribute_power: 1.0527524072388283
  shrink: 0.306733686463447
  width: 1.344320980367513
  ridge: 0.751619505436395
seed: 0
threads: 1
quick: false
versions:
  czsl: 0.1.0
  python: 3.11.7
  torch: 2.13.0+cpu
  numpy: 2.4.6
result:
  study: demo-gp-lda-ac13c0a9
  trial: 2
  objective: mHA
  validation: 57.96579427668199
  device: cpu
  memory: 33
  marks:
  - inductive
  - calibrated
  - synthetic
  - confirmed
  test_seeds:
  - 184367915
  - 655200964
  gain:
    mean: 2.7902934373568726
    low: -1.9528753696040981
    high: 7.533462244317843
  verdict: The difference from the default cannot be told from luck (+2.8 test mHA, 95% interval -2.0 to +7.5).
  test:
    mHA:
      mean: 46.667107117688516
      std: 0.0
      'n': 2
