# CN-CZSL with replay. class-norm-penalty.yaml is for ewc and mas.
lr: {low: 1e-4, high: 1e-2, log: true}
weight_decay: {low: 1e-6, high: 1e-2, log: true}
temperature: {low: 5, high: 50, log: true}
buffer_size: {low: 100, high: 10000, log: true}
