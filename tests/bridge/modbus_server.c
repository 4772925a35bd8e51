/* A Modbus TCP device on loopback, by libmodbus: modbus_server PORT MEMORY MAX_READ
 *
 * Its four tables lie in the file MEMORY, which the test maps too. It is unit 1 behind a gateway, refuses a
 * read of more than MAX_READ values, and prints each request in hexadecimal before it answers.
 */
#include <fcntl.h>
#include <modbus/modbus.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/select.h>
#include <unistd.h>

enum { SIZE = 1000, HEADER = 7 };

struct memory {
    uint16_t holding[SIZE], input[SIZE];
    uint8_t coils[SIZE], discrete[SIZE];
};

static void answer(modbus_t *link, const uint8_t *request, int length, modbus_mapping_t *tables, int max_read) {
    const uint8_t *pdu = request + HEADER;
    for (int at = HEADER; at < length; at++) printf("%02x", request[at]);
    printf("\n");
    fflush(stdout);
    if (request[HEADER - 1] != 1)
        modbus_reply_exception(link, request, MODBUS_EXCEPTION_GATEWAY_TARGET);
    else if (pdu[0] <= MODBUS_FC_READ_INPUT_REGISTERS && (pdu[3] << 8 | pdu[4]) > max_read)
        modbus_reply_exception(link, request, MODBUS_EXCEPTION_ILLEGAL_DATA_VALUE);
    else
        modbus_reply(link, request, length, tables);
}

int main(int count, char **arguments) {
    if (count != 4) return 2;
    struct memory *memory = mmap(NULL, sizeof *memory, PROT_READ | PROT_WRITE, MAP_SHARED, open(arguments[2], O_RDWR), 0);
    modbus_t *link = modbus_new_tcp("127.0.0.1", atoi(arguments[1]));
    int listener = modbus_tcp_listen(link, 8);
    if (memory == MAP_FAILED || listener < 0) return 1;
    modbus_mapping_t tables = {
        .nb_registers = SIZE, .tab_registers = memory->holding,
        .nb_input_registers = SIZE, .tab_input_registers = memory->input,
        .nb_bits = SIZE, .tab_bits = memory->coils,
        .nb_input_bits = SIZE, .tab_input_bits = memory->discrete,
    };
    fd_set sockets;
    FD_ZERO(&sockets);
    FD_SET(listener, &sockets);
    for (;;) {
        fd_set ready = sockets;
        if (select(FD_SETSIZE, &ready, NULL, NULL, NULL) < 0) continue;
        for (int each = 0; each < FD_SETSIZE; each++) {
            if (!FD_ISSET(each, &ready)) continue;
            if (each == listener) {
                int client = modbus_tcp_accept(link, &listener);
                if (client >= 0) FD_SET(client, &sockets);
                continue;
            }
            uint8_t request[MODBUS_TCP_MAX_ADU_LENGTH];
            modbus_set_socket(link, each);
            int length = modbus_receive(link, request);
            if (length > 0) {
                answer(link, request, length, &tables, atoi(arguments[3]));
            } else if (length < 0) {
                close(each);
                FD_CLR(each, &sockets);
            }
        }
    }
}
