title: "Images and class names in one space, with every method at its defaults"
datasets: [cub, sun]
attributes: names
tasks: 5
orders: 8
seeds: 1  # no method here draws anything
metrics: [mSA, mUA, mHA, memory, seconds]
notes:
  - The backbone has met these classes, and perhaps some of these images. That holds for every row.
rows:
  - {label: zero-shot, method: zero-shot, set: {seen_offset: 0}}
  - {label: rail, method: rail, set: {seen_offset: 0}}
  - {label: prior-lda, method: prior-lda, set: {seen_offset: 0}}
  - {label: gp-lda, method: gp-lda, set: {seen_offset: past}}
