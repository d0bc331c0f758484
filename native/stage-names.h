// The kernels in stages.h.
#pragma once

#define EACH_STAGE_KERNEL(X)
