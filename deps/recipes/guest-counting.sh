# The guest that `make profile` trains.
source "$root/deps/recipes/guest.sh"
title="the guest that counts"
libraries[0]=cpython-counting
needs=(zig yyjson "${libraries[@]}")
files+=(guest/profile/counters.c deps/recipes/guest.sh)
link=(-Wl,--no-gc-sections)
