/* server PORT MOOD answers HTTP on the loopback device, and `server PORT ask` asks it. */
#include <arpa/inet.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv) {
  struct sockaddr_in address = {AF_INET, htons(atoi(argv[1])), {htonl(INADDR_LOOPBACK)}};
  int own = socket(AF_INET, SOCK_STREAM, 0), answers = 0;
  char text[4096] = "";
  if (!strcmp(argv[2], "ask")) {
    if (connect(own, (void *)&address, sizeof address)) return perror("connect"), 1;
    dprintf(own, "GET / HTTP/1.0\r\n\r\nfrom the client}");
    for (int n; (n = read(own, text, sizeof text)) > 0;) fwrite(text, 1, n, stdout);
    return 0;
  }
  if (!strcmp(argv[2], "dies")) return fputs("no model\n", stderr), 7;
  if (!strcmp(argv[2], "stubborn")) signal(SIGTERM, SIG_IGN);
  signal(SIGPIPE, SIG_IGN);
  if (bind(own, (void *)&address, sizeof address) || listen(own, 4)) return perror("bind"), 1;
  fputs("listening\n", stderr);
  for (;;) {
    int client = accept(own, 0, 0), size = 0;
    memset(text, 0, sizeof text);
    for (int n; !strchr(text, '}') && (n = read(client, text + size, 999)) > 0;) size += n;
    if (size) {
      int status = !strcmp(argv[2], "broken") ? 500 : !strcmp(argv[2], "loading") && !answers++ ? 503 : 200;
      dprintf(client, "HTTP/1.0 %d X\r\n\r\nheard %s\n", status, strstr(text, "\r\n\r\n") + 4);
    }
    close(client);
  }
}
