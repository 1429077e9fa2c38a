# Pixels, with a smaller search.
extends: procedure.yaml
epochs: 8
optimizer: {use: adamw, lr: {sweep: log, start: 5e-4, stop: 3e-3}, weight_decay: {sweep: log, start: 1e-3, stop: 1}}
search: {use: tpe, trials: 4, wave: 2}
