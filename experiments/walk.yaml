title: "ICGZSL with and without its random walks, at the paper's epochs and widths"
classes: 50
tasks: 5
skip_last_task: true
datasets: [cub]
method: icgzsl
seeds: 5
metrics: [mUA, mHA, top1, seconds]
rows:
  - {label: all three losses}
  - {label: no walks, set: {lambda_i: 0}}
  - {label: no walks and no creativity, set: {lambda_i: 0, lambda_c: 0}}
