# The science guest with the extension modules of the analysis image, and with C++ exceptions that can be caught.
source "$root/deps/recipes/guest.sh"
title="the analysis guest"
needs+=(analysis-modules)
files+=(guest/science/{product.c,product.inc,seed.c,streams.c} guest/analysis/threads.c deps/recipes/guest.sh)
link=("@$(folder_of analysis-modules)/inputs" -Wl,--wrap=image_prepare,--wrap=platform_begin_turn,--fatal-warnings)
