/* From a request to what it asks for. */
#ifndef SERVER_ROUTES_H
#define SERVER_ROUTES_H

/* Takes over the listening socket, and answers its requests on the loop. */
void routes_serve(int listener);

#endif
