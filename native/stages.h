// Passes that change an update on its way: compression, noise, masks and robust rules.
#pragma once
