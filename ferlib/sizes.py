"""The sizes on which the data sets and the networks must agree."""

CLASSIFIER_IMAGE_SIZE = 48  # pixels a side, of the grey faces that a classifier reads
GAN_IMAGE_SIZE = 128  # and of the colour faces that a frontaliser reads and makes
HEAD_COEFFICIENT_COUNT = 57  # of a rendered head: 30 for its identity, and 27 action weights
