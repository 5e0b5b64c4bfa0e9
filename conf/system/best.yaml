# The bundled default model.
name: fusion
augment: 3
balance: 0.2
fusion:
  streams: [formants, embedding]
  parts: 2
  landmarks: 4200
