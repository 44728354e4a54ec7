# Prior-LDA. Trials share the costly statistics.
prior: {low: 0.1, high: 0.6}
blend: {low: 2, high: 16, log: true}
allowance: {low: 0, high: 0.8}
shrink: {low: 0.5, high: 1}
width: {low: 0.2, high: 1.2, log: true}
ridge: {low: 0.3, high: 10, log: true}
