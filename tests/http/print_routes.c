// Prints the routes table, a method and a path on each line. It is a program of its own because the
// service and the harness use some of the same names.
#include <stdio.h>

#include "api/routes/routes.h"

int main(void)
{
    for (size_t i = 0; i < route_count; i++)
        printf("%s %s\n", method_names[routes[i].method], routes[i].path.data);
}
