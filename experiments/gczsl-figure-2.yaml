title: "Generalized CZSL, Figure 2: H after each task"
paper: Generalized CZSL's paper
curve: task
seeds: 3
metrics: [mHA]
datasets:
  - {label: CUB static, dataset: cub}
  - {label: CUB dynamic, dataset: cub, setting: dynamic}
notes:
  - The paper gives its curves as pictures only, so no published figure stands beside these.
rows:
  - {label: Seq-CVAE, method: seq-cvae}
  - {label: Seq-CADA, method: seq-cada}
  - {label: CZSL-CV+res, method: czsl-cv, set: {memory: reservoir}}
  - {label: CZSL-CA+res, method: czsl-ca, set: {memory: reservoir}}
  - {label: CZSL-CV+rb, method: czsl-cv, set: {memory: ring}}
  - {label: CZSL-CA+rb, method: czsl-ca, set: {memory: ring}}
  - {label: CZSL-CV+mof, method: czsl-cv, set: {memory: mean-of-features}}
  - {label: CZSL-CA+mof, method: czsl-ca, set: {memory: mean-of-features}}
