# Chapter 3's texts and Arrhythmia, and toxicity. No class is new at test time, so validation rows can weigh the members.
extends: procedure.yaml
batch_size: 64
ensemble: greedy
