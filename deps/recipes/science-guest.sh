# The guest with the extension modules of NumPy and pandas.
source "$root/deps/recipes/guest.sh"
title="the science guest"
needs+=(science-modules)
files+=(guest/science/{exceptions.c,product.c,product.inc,seed.c,streams.c} deps/recipes/guest.sh)
link=("@$(folder_of science-modules)/inputs" -Wl,--wrap=image_prepare,--wrap=platform_begin_turn)
