"""The seven expressions, in the order of FER2013's labels and of every model's outputs."""

EXPRESSIONS = ("anger", "disgust", "fear", "happiness", "sadness", "surprise", "neutral")
