# A variational autoencoder whose KL term fades in. The four jobs train as one stack.
#   mlgym run --config examples/vae/config.yaml --out runs/vae
#   python -c "import mlgym; mlgym.load('runs/vae').logged('samples').save('samples.png')"
plugins: [vae.py]
seed: {sweep: [0, 1]}
epochs: 20
data: digits
model: vae
loss: elbo
optimizer: {use: adam, lr: {sweep: [1e-2, 3e-3]}}
callbacks: [{use: anneal, epochs: 10}, pictures]
select_from: 10                     # before that, val/loss leaves out a part of the KL term
