#include "tests/support/support.h"

#include <ctype.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

int process_settings(const char *const *words)
{
    int count = 0;
    while (words[count] && isupper((unsigned char)*words[count]) && strchr(words[count], '='))
        count++;
    return count;
}

static char **environment_for(const char *const *settings, int count)
{
    size_t inherited = 0;
    while (environ[inherited])
        inherited++;
    char **result = scratch_alloc((inherited + (size_t)count + 1) * sizeof *result);
    memcpy(result, settings, (size_t)count * sizeof *result);
    for (size_t i = 0; i < inherited; i++) {
        bool hidden = strncmp(environ[i], "LAPSE_", 6) == 0;
        for (int j = 0; j < count && !hidden; j++)
            hidden = strncmp(environ[i], result[j], strcspn(environ[i], "=") + 1) == 0;
        if (!hidden)
            result[count++] = environ[i];
    }
    return result;
}

struct process process_start(const char *const *words, void (*prepare)(void))
{
    int settings = process_settings(words);
    char **environment = environment_for(words, settings);
    struct process process = {.output = memfd_create("output", MFD_CLOEXEC)};
    assert_return_code(fcntl(process.output, F_SETFL, O_APPEND), 0);
    process.pid = fork();
    assert_return_code(process.pid, 0);
    if (process.pid > 0)
        return process;

    signal(SIGPIPE, SIG_DFL);
    dup2(process.output, STDOUT_FILENO);
    dup2(process.output, STDERR_FILENO);
    if (prepare)
        prepare();
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    execvpe(words[settings], (char *const *)words + settings, environment);
    perror(words[settings]);
    _exit(127);
}

bool process_ended(struct process *process)
{
    int status;
    if (!process->ended && waitpid(process->pid, &status, WNOHANG) == process->pid) {
        process->ended = true;
        process->status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    }
    return process->ended;
}

int process_wait(struct process *process)
{
    double give_up_at = now_ms() + PATIENCE_MS;
    while (!process_ended(process)) {
        if (now_ms() > give_up_at)
            kill(process->pid, SIGKILL);
        sleep_ms(1);
    }
    return process->status;
}

const char *process_output(const struct process *process)
{
    return text_of_file(text("/proc/self/fd/%d", process->output), NULL);
}

struct outcome process_run(const char *const *words)
{
    struct process process = process_start(words, NULL);
    struct outcome outcome = {.status = process_wait(&process)};
    outcome.output = process_output(&process);
    close(process.output);
    return outcome;
}
