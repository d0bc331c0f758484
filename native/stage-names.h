// The kernels in stages.h.
#pragma once

#define EACH_STAGE_KERNEL(X)                                                                  \
  X(sumStreams) X(addGaussian) X(roundToHalf) X(quantize) X(keepHighest) X(nearestCentroids) \
  X(addMasked) X(trimmedMean)
