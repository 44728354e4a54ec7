title: "Every continual method, tuned and calibrated alike, at a reduced budget"
classes: 40
tasks: 4
quick: true
skip_last_task: true
datasets: [cub, sun]
set: {seen_offset: auto}
trials: 6
seeds: 3
metrics: [mHA, memory, seconds]
rows:
  - {label: icgzsl, method: icgzsl, set: {epochs: 8}, space: focused}
  - bd-cgzsl
  - bd-cgzsl-in
  - class-norm
  - czsl-ca
  - seq-cada
  - czsl-cv
  - seq-cvae
  - dvgr
  - a-czsl
  - gp-lda
  - eszsl
