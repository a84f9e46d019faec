/* Files that are built into the program. */
#ifndef SERVER_ASSETS_H
#define SERVER_ASSETS_H

extern const char asset_playground[];
extern const char asset_openapi[];

#endif
