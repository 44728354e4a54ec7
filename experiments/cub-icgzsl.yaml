title: "The CUB rows of ICGZSL's paper, at its full budget"
paper: ICGZSL's paper
split: reference
seeds: 1
datasets: [cub]
rows:
  - {label: ICGZSL interpolation, method: icgzsl, published: {cub: [42.2, 22.7, 28.4]}}
  - {label: ICGZSL dictionary, method: icgzsl, set: {hallucination: dictionary}, published: {cub: [42.4, 23.6, 28.8]}}
  - {label: ICGZSL without the walks, method: icgzsl, set: {lambda_i: 0}, published: {cub: [null, null, 19.07]}}
  - {label: CN-CZSL, method: class-norm, published: {cub: [44.3, 14.8, 22.7]}}
