title: "ICGZSL, Table 6: generative and real replay"
paper: ICGZSL's paper
split: reference
seeds: 3
metrics: [mHA, BWT]
datasets: [cub]
notes:
  - The paper prints BWT as a fraction. It stands here in points.
  - The paper's headers mHA and BWT are swapped, as its Tables 3 and 4 show. They are read the right way round here.
  - The paper prints 21.06 here for the dictionary, and in Table 18 for interpolation, where the dictionary has 20.57.
rows:
  - {label: ICGZSL generative, against: BD-CGZSL generative, method: icgzsl, set: {hallucination: dictionary, memory: generative},
     published: {cub: [21.06, 14]}}
  - {label: ICGZSL real 10000, against: BD-CGZSL real 10000, method: icgzsl, set: {hallucination: dictionary, memory: balanced, buffer_size: 10000},
     published: {cub: [28.44, 17]}}
  - {label: ICGZSL real 5000, against: BD-CGZSL real 5000, method: icgzsl, set: {hallucination: dictionary, memory: balanced, buffer_size: 5000},
     published: {cub: [28.8, 19]}}
  - {label: ICGZSL real 2500, against: BD-CGZSL real 2500, method: icgzsl, set: {hallucination: dictionary, memory: balanced, buffer_size: 2500},
     published: {cub: [26.99, 8]}}
  - {label: BD-CGZSL generative, method: bd-cgzsl, set: {memory: generative},
     published: {cub: [17.76, null]}}
  - {label: BD-CGZSL real 10000, method: bd-cgzsl, set: {memory: balanced, buffer_size: 10000},
     published: {cub: [27.79, null]}}
  - {label: BD-CGZSL real 5000, method: bd-cgzsl, set: {memory: balanced, buffer_size: 5000},
     published: {cub: [26.55, null]}}
  - {label: BD-CGZSL real 2500, method: bd-cgzsl, set: {memory: balanced, buffer_size: 2500},
     published: {cub: [26.77, null]}}
