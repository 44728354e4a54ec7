title: "Generalized CZSL, Figure 3: samples for each class in the memory"
paper: Generalized CZSL's paper
curve: memory_per_class
seeds: 3
metrics: [mHA]
datasets:
  - {label: CUB static, dataset: cub}
  - {label: CUB dynamic, dataset: cub, setting: dynamic}
notes:
  - The paper gives its curves as pictures only, so no published figure stands beside these.
  - The values along the axis are czsl's choice.
rows:
  - {label: CZSL-CA+res, method: czsl-ca, set: {memory: reservoir}, vary: {memory_per_class: [1, 3, 5, 10, 15]}}
  - {label: CZSL-CA+rb, method: czsl-ca, set: {memory: ring}, vary: {memory_per_class: [1, 3, 5, 10, 15]}}
  - {label: CZSL-CA+mof, method: czsl-ca, set: {memory: mean-of-features}, vary: {memory_per_class: [1, 3, 5, 10, 15]}}
