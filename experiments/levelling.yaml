title: "Each gradient method for a short time and for three times as long, on validation images"
classes: 40
tasks: 4
quick: true
skip_last_task: true
datasets: [cub, sun]
set: {seen_offset: past}
on: val
seeds: 2
metrics: [mHA, seconds]
rows:
  - {method: icgzsl, vary: {epochs: [8, 24]}}
  - {method: bd-cgzsl, vary: {epochs: [20, 60]}}
  - {method: class-norm, vary: {epochs: [10, 30]}}
  - {method: czsl-ca, vary: {epochs: [20, 60]}}
  - {method: czsl-cv, vary: {epochs: [10, 30]}}
  - {method: dvgr, vary: {epochs: [20, 60]}}
  - {method: a-czsl, vary: {epochs: [15, 45]}}
