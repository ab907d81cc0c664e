/* For each folder named: loads its library `net`, runs it on the file `inputs`, and writes the file `outputs`.
 *
 * The files are made of 64-bit words. A tensor is its dtype, its rank, its sizes, and its data padded to whole words.
 * The data of strings is a word for each one's length, and then all their bytes.
 * `inputs` has the numbers of inputs and of outputs, then the tensors. `outputs` has the status, then the tensors or
 * the message. */

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#ifdef _WIN32
#include <windows.h>
#define LIBRARY "net.dll"
#define dlopen(path, mode) LoadLibraryA(path)
#define dlsym(library, name) (void *)GetProcAddress(library, name)
#else
#include <dlfcn.h>
#define LIBRARY "net.so"
#endif

#define CHECK(holds) do { if (!(holds)) { fprintf(stderr, "%s: %s\n", path, #holds); exit(1); } } while (0)

typedef struct { void *data; const int64_t *shape; int32_t rank, dtype; } tensor;
typedef struct { const char *data; int64_t size; } string;

enum { STRING = 7 };

/* By TensorFlow's DataType number. */
static const int item_sizes[] = {0, 4, 8, 4, 1, 2, 1, 0, 8, 8, 1, 1, 1, 4, 2, 2, 2, 2, 16, 2, 0, 0, 4, 8};
static char path[4096];

static const char *in(const char *folder, const char *name) {
    snprintf(path, sizeof path, "%s/%s", folder, name);
    return path;
}

static size_t element_count(tensor x) {
    size_t count = 1;
    for (int axis = 0; axis < x.rank; axis++) count *= x.shape[axis];
    return count;
}

/* Gives the bytes that the data takes in its file. Strings get an array of their own, which the caller frees. */
static size_t read_data(tensor *x) {
    size_t count = element_count(*x), size = 8 * count;
    if (x->dtype != STRING) return count * item_sizes[x->dtype];
    const int64_t *lengths = x->data;
    string *strings = x->data = calloc(count + 1, sizeof(string));
    for (size_t n = 0; n < count; size += lengths[n++]) strings[n] = (string){(const char *)lengths + size, lengths[n]};
    return size;
}

static size_t write_data(tensor y, FILE *file) {
    size_t count = element_count(y), size = 0;
    if (y.dtype != STRING) return fwrite(y.data, 1, count * item_sizes[y.dtype], file);
    const string *strings = y.data;
    for (size_t n = 0; n < count; n++) size += fwrite(&strings[n].size, 1, 8, file);
    for (size_t n = 0; n < count; n++) size += fwrite(strings[n].data, 1, strings[n].size, file);
    return size;
}

static int twice(void *user, const tensor *inputs, int input_count, tensor *outputs, int output_count) {
    *(float *)user = *(float *)inputs[0].data * 2;
    outputs[0] = (tensor){user, NULL, 0, 1};
    return input_count == 1 && output_count == 1 ? 0 : 3;
}

static int64_t *read_words(const char *folder) {
    FILE *file = fopen(in(folder, "inputs"), "rb");
    CHECK(file && fseek(file, 0, SEEK_END) == 0);
    size_t size = ftell(file);
    int64_t *words = malloc(size);
    rewind(file);
    CHECK(fread(words, 1, size, file) == size && fclose(file) == 0);
    return words;
}

static void run_folder(const char *folder) {
    void *library = dlopen(in(folder, LIBRARY), RTLD_NOW);
    CHECK(library);
    void *(*create)(int) = dlsym(library, "net_create");
    int (*bind)(void *, const char *, void *, void *) = dlsym(library, "net_bind");
    int (*run)(void *, const tensor *, tensor *) = dlsym(library, "net_run");
    const char *(*error)(void *) = dlsym(library, "net_error");
    void (*destroy)(void *) = dlsym(library, "net_destroy");

    int64_t *words = read_words(folder), *next = words + 2, zero = 0;
    tensor *inputs = calloc(words[0] + words[1] + 1, sizeof(tensor)), *outputs = inputs + words[0];
    for (tensor *x = inputs; x < outputs; x++) {
        *x = (tensor){next + 2 + next[1], next + 2, next[1], next[0]};
        next += 2 + x->rank + (read_data(x) + 7) / 8;
    }
    float doubled;
    void *context = create(2);
    bind(context, "twice", twice, &doubled); /* Most models have no such token. */
    int64_t status = run(context, inputs, outputs);

    FILE *file = fopen(in(folder, "outputs"), "wb");
    CHECK(file);
    fwrite(&status, 8, 1, file);
    fputs(error(context), file);
    for (tensor *y = outputs; status == 0 && y < outputs + words[1]; y++) {
        fwrite((int64_t[]){y->dtype, y->rank}, 8, 2, file);
        fwrite(y->shape, 8, y->rank, file);
        fwrite(&zero, 1, -write_data(*y, file) % 8, file);
    }
    CHECK(fclose(file) == 0);
    destroy(context);
    for (tensor *x = inputs; x < outputs; x++) free(x->dtype == STRING ? x->data : NULL);
    free(inputs);
    free(words);
}

int main(int count, char **folders) {
    for (int number = 1; number < count; number++) run_folder(folders[number]);
    return 0;
}
