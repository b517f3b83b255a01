/* Preloaded so that plain files under ROOT answer writes, as from AMD's real library, as the amdgpu driver would.
 * Each write to a control is logged to $AMDGPU_WRITES. It keeps one GPU's limits, for one process. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#ifndef ROOT
#define ROOT "/sys/"
#endif

enum { LOW = 500, HIGH = 2100 };
static int low = LOW, high = HIGH, next_low = LOW, next_high = HIGH;

static void show_limits(const char *folder) {
    char path[4200];
    snprintf(path, sizeof path, "%s/pp_od_clk_voltage", folder);
    int file = open(path, O_WRONLY | O_TRUNC);
    dprintf(file, "OD_SCLK:\n0: %dMhz\n1: %dMhz\nOD_MCLK:\n0: 900Mhz\n1: 1300Mhz\n", low, high);
    close(file);
}

static int edit_limits(const char *command) {
    int end, mhz;
    if (sscanf(command, "s %d %d", &end, &mhz) == 2 && LOW <= mhz && mhz <= HIGH) {
        *(end ? &next_high : &next_low) = mhz;
        return 1;
    }
    if (command[0] != 'c' || next_low >= next_high) return 0;
    low = next_low, high = next_high;
    return 1;
}

ssize_t write(int file, const void *data, size_t size) {
    char link[32], folder[4096] = "", text[64] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    if (readlink(link, folder, sizeof folder - 1) < 0 || strncmp(folder, ROOT, strlen(ROOT)))
        return syscall(SYS_write, file, data, size);

    char *name = strrchr(folder, '/');
    *name++ = 0;
    memcpy(text, data, size < sizeof text ? size : sizeof text - 1);
    text[strcspn(text, "\n")] = 0;
    int log = open(getenv("AMDGPU_WRITES"), O_WRONLY | O_CREAT | O_APPEND, 0666);
    dprintf(log, "%s %s\n", name, text);
    close(log);

    if (!strcmp(name, "pp_od_clk_voltage")) {
        int accepted = edit_limits(text);
        show_limits(folder);
        errno = EINVAL;
        return accepted ? (ssize_t)size : -1;
    }
    if (!strcmp(text, "auto")) {
        low = LOW, high = HIGH; /* The driver does not forget the limits that were last asked for. */
        show_limits(folder);
    }
    return syscall(SYS_write, file, data, size);
}

/* An unbuffered C++ stream writes an empty part, then its text. */
ssize_t writev(int file, const struct iovec *parts, int count) {
    if (count == 2 && !parts[0].iov_len) return write(file, parts[1].iov_base, parts[1].iov_len);
    return syscall(SYS_writev, file, parts, count);
}
