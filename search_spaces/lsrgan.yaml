# LsrGAN, for --setting offline. lambda_c acts with creativity, and lambda_i with grw.
inductive_loss: {choices: [none, creativity, grw]}
lambda_c: {low: 1e-4, high: 1, log: true}
lambda_i: {low: 0.01, high: 10, log: true}
lr: {low: 3e-5, high: 3e-3, log: true}
lambda_sal: {low: 0.01, high: 30, log: true}
