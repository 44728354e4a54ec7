# BD-CGZSL, inductive.
lr_d: {low: 1e-4, high: 1e-2, log: true}
lr_g: {low: 1e-4, high: 1e-2, log: true}
temperature: {low: 5, high: 50, log: true}
generated_per_class: {low: 20, high: 500, log: true}
lambda_rd: {low: 0.3, high: 100, log: true}
