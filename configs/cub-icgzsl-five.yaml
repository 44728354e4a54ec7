# czsl train --config THIS_FILE (add --on val to replay the validation score)
format: 4
method: icgzsl
revision: 2
data:
  dataset: cub
  features: res50
  attributes: att
  fingerprint: 0a347ca57ec56cbc
  repeats: true
  synthetic: false
protocol:
  setting: static
  tasks: 20
  classes:
  split: reference
  split_seed: 0
  order_seed:
  select_on: stream
params:
  seen_offset: 0.0
  buffer_size: 6722
  memory: balanced
  generated_per_class: 300
  epochs: 3
  batch_size: 128
  hidden: 256
  lr_d: 0.005
  lr_g: 0.005
  weight_decay: 1.0e-05
  temperature: 10.0
  lambda_cls: 1.0
  lambda_rd: 1.0
  lambda_sal: 1.0
  sal_margin: 0.01
  real_term: batch
  generator: true
  precision: float32
  sparse: true
  cuda_graph: false
  lambda_c: 0.0994876576998985
  lambda_i: 0.6151053970070167
  R: 1
  gamma: 0.5947803076673845
  hallucination: interpolation
  lr_dictionary: 0.05
  walk_similarity: cosine
  walk_scale: 1.0
  walk_regulariser: true
  samples_per_centre: 1
  walk_centres: 0
  regulariser_rows: batch
  lambda_real: 0.0
  released: false
  released_slack: 0.03
seed: 0
threads: 1
quick: false
pooled_tasks: 3
versions:
  czsl: 0.4.0
  python: 3.11.7
  torch: 2.13.0+cpu
  numpy: 2.4.6
  device: cpu
result:
  study: cub-icgzsl-a0b68cdd
  trial: 1
  objective: mHA
  validation: 28.60199091141571
  device: cpu
  memory: 6722
  marks:
  - inductive
  - confirmed
  trials: 8
  trials_confirmed: 8
  test_seeds:
  - 184367915
  - 655200964
  - 360555580
  gain:
    mean: 0.6065820894637367
    low: -0.37223669275415483
    high: 1.5854008716816281
  verdict: The difference from the default is not significant (+0.6 points of mHA on test images, 95% confidence interval -0.4 to +1.6).
  test:
    mHA:
      mean: 26.79700505613704
      std: 0.45936440453623756
      'n': 3
