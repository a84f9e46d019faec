/* From a request to what it asks for. */
#pragma once

/* Takes over the listening socket, and answers its requests on the loop. */
void routes_serve(int listener);
