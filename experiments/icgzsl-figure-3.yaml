title: "ICGZSL, Figure 3: mean H up to each task"
paper: ICGZSL's paper
split: reference
seeds: 3
curve: running
metrics: [mHA]
datasets: [sun]
notes:
  - The paper gives its curves as pictures only, so no published figure stands beside these.
rows:
  - {label: DVGR, method: dvgr}
  - {label: A-CGZSL, method: a-czsl}
  - {label: BD-CGZSL, method: bd-cgzsl}
  - {label: CN-CZSL, method: class-norm}
  - {label: BD-CGZSL-in, method: bd-cgzsl-in}
  - {label: ICGZSL interpolation, method: icgzsl}
  - {label: ICGZSL dictionary, method: icgzsl, set: {hallucination: dictionary}}
