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
  seen_offset: past
  buffer_size: 2726
  memory: balanced
  generated_per_class: 300
  epochs: 3
  batch_size: 212
  hidden: 256
  lr_d: 0.0028950144269185925
  lr_g: 0.0016886655400234932
  weight_decay: 1.0e-05
  temperature: 76.14432778953675
  lambda_cls: 1.0
  lambda_rd: 4.603706527693563
  lambda_sal: 1.0
  sal_margin: 0.01
  real_term: batch
  generator: true
  precision: float32
  sparse: true
  cuda_graph: false
  lambda_c: 1.0
  lambda_i: 2.0
  R: 5
  gamma: 0.7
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
calibration:
  rule: past
  offset:
  - 0.014692455530166626
  - 0.006059408187866211
  - 0.00591549277305603
  - 0.0033594071865081787
  - 0.0014830231666564941
  - 0.0010816454887390137
  - 0.0014826059341430664
  - -0.0003865361213684082
  - 0.0020585060119628906
  - 0.005923748016357422
  - 0.009796857833862305
  - 0.005504965782165527
  - 0.0050556957721710205
  - 0.00551217794418335
  - 0.00551217794418335
  - 0.005521029233932495
  - 0.008350729942321777
  - 0.011715084314346313
  - 0.014759719371795654
  - 0.02300316095352173
  solved_for: 308942166f459fc3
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
  study: cub-icgzsl-9fb29626
  trial: 16
  objective: mHA
  validation: 32.385867102338715
  device: cpu
  memory: 2726
  marks:
  - inductive
  - calibrated
  - confirmed
  trials: 20
  trials_confirmed: 20
  test_seeds:
  - 184367915
  - 655200964
  - 360555580
  gain:
    mean: 5.308970133131374
    low: 3.544001206745998
    high: 7.07393905951675
  verdict: The tuned configuration is significantly better than the default (+5.3 points of mHA on test images, 95% confidence interval +3.5 to +7.1).
  test:
    mHA:
      mean: 32.817648761876086
      std: 0.18737364072498391
      'n': 3
