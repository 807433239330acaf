/* The root volume of a new sandbox: private /dev, /run and /tmp, and every mount point. */
#pragma once

#include "fs/family.h"

int skeleton_build(const struct family *family, const struct origin *origin, struct node **tree);
