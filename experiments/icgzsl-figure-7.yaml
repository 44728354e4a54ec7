title: "ICGZSL, Figure 7: five seeds, task by task"
paper: ICGZSL's paper
split: reference
seeds: 5
curve: task
metrics: [mHA]
datasets: [cub]
notes:
  - The paper gives its curves as pictures only, so no published figure stands beside these.
rows:
  - {label: BD-CGZSL, method: bd-cgzsl}
  - {label: BD-CGZSL-in, method: bd-cgzsl-in}
  - {label: ICGZSL interpolation, method: icgzsl}
  - {label: ICGZSL dictionary, method: icgzsl, set: {hallucination: dictionary}}
