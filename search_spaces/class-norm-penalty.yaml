# CN-CZSL with a penalty in place of a buffer. For MAS, add --set retention=mas.
retention: ewc
penalty: {low: 1e-3, high: 1e4, log: true}
lr: {low: 1e-4, high: 1e-2, log: true}
temperature: {low: 5, high: 50, log: true}
