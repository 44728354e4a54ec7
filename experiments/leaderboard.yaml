title: "Every continual method, tuned and calibrated alike, at a reduced budget"
classes: 30
tasks: 3
quick: true
skip_last_task: true
datasets: [cub, sun]
set: {seen_offset: past}
trials: 3
seeds: 6
metrics: [mHA, memory, seconds]
rows:  # `czsl experiment levelling` shows which methods gain from more than their quick epochs
  - {label: icgzsl, method: icgzsl, set: {epochs: 24}, space: focused}
  - {label: bd-cgzsl, method: bd-cgzsl, set: {epochs: 60}}
  - {label: bd-cgzsl-in, method: bd-cgzsl-in, set: {epochs: 60}}
  - class-norm
  - czsl-ca
  - seq-cada
  - {label: czsl-cv, method: czsl-cv, set: {epochs: 30}}
  - {label: seq-cvae, method: seq-cvae, set: {epochs: 30}}
  - dvgr
  - {label: a-czsl, method: a-czsl, set: {epochs: 45}}
  - gp-lda
  - eszsl
