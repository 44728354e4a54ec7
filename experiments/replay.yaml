title: "Each replay method beside its sequential form, untuned, at a reduced budget"
classes: 40
tasks: 4
quick: true
skip_last_task: true
datasets: [cub, sun]
set: {seen_offset: past}
seeds: 2
metrics: [mHA]
rows:
  - {label: icgzsl, against: icgzsl sequential, method: icgzsl, set: {epochs: 8}}
  - {label: icgzsl sequential, method: icgzsl, set: {epochs: 8, buffer_size: 0}}
  - {label: bd-cgzsl, against: bd-cgzsl sequential, method: bd-cgzsl}
  - {label: bd-cgzsl sequential, method: bd-cgzsl, set: {memory: balanced, buffer_size: 0, epochs: 20, lr_d: 1e-3}}
  - {label: bd-cgzsl-in, against: bd-cgzsl-in sequential, method: bd-cgzsl-in}
  - {label: bd-cgzsl-in sequential, method: bd-cgzsl-in, set: {memory: balanced, buffer_size: 0, epochs: 20, lr_d: 1e-3}}
  - {label: class-norm, against: class-norm sequential, method: class-norm}
  - {label: class-norm sequential, method: class-norm, set: {retention: none}}
  - {label: czsl-ca, against: czsl-ca sequential, method: czsl-ca}
  - {label: czsl-ca sequential, method: seq-cada}
  - {label: czsl-cv, against: czsl-cv sequential, method: czsl-cv}
  - {label: czsl-cv sequential, method: seq-cvae}
  - {label: dvgr, against: dvgr sequential, method: dvgr}
  - {label: dvgr sequential, method: dvgr, set: {replay_per_class: 0}}
  - {label: a-czsl, against: a-czsl sequential, method: a-czsl}
  - {label: a-czsl sequential, method: a-czsl, set: {replay_per_class: 0}}
