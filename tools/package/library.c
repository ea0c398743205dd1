/* Reads a shared library's architecture, needs and plugin entry, with libelf. */
#include "tools/package/library.h"

#include <gelf.h>
#include <stdio.h>
#include <string.h>

#define MAX_NEEDS 256
#define MAX_NAME_BYTES 200
#define MAX_SECTIONS 256

static const struct {
    GElf_Half machine;
    unsigned char class;
    const char *name;
} architectures[] = {
    {EM_X86_64, ELFCLASS64, "x86_64"}, {EM_AARCH64, ELFCLASS64, "aarch64"},
    {EM_RISCV, ELFCLASS64, "riscv64"}, {EM_LOONGARCH, ELFCLASS64, "loongarch64"},
    {EM_PPC64, ELFCLASS64, "ppc64le"}, {EM_S390, ELFCLASS64, "s390x"},
    {EM_ARM, ELFCLASS32, "armv7l"},    {EM_386, ELFCLASS32, "i686"},
};

/* glibc's parts must match each other and the running loader, so a package never carries them. */
static bool is_part_of_glibc(const char *name) {
    static const char *const prefixes[] = {
        "libc.so.",      "libm.so.",   "libmvec.so.", "libdl.so.", "librt.so.", "libpthread.so.",
        "libresolv.so.", "libanl.so.", "libutil.so.", "ld-linux",  "ld64.so.",
    };
    for (size_t i = 0; i < CUBBY_COUNT(prefixes); i++) {
        if (cubby_text_starts_with(cubby_text_of(name), prefixes[i])) {
            return true;
        }
    }
    return false;
}

typedef struct section {
    Elf *elf;
    GElf_Shdr header;
    Elf_Data *data;
} section;

/* A name from the section's string table; "" if it is damaged. */
static const char *name_at(const section *in, size_t offset) {
    const char *name = elf_strptr(in->elf, in->header.sh_link, offset);
    return name != NULL ? name : "";
}

static int read_dynamic(const section *in, library *found, cubby_error *error) {
    bool origin = false;
    bool runpath = false;
    GElf_Dyn entry;
    for (int i = 0; gelf_getdyn(in->data, i, &entry) != NULL && entry.d_tag != DT_NULL; i++) {
        if (entry.d_tag == DT_NEEDED && !is_part_of_glibc(name_at(in, entry.d_un.d_val))) {
            const char *name = name_at(in, entry.d_un.d_val);
            if (cubby_count(found->needs) == MAX_NEEDS ||
                strnlen(name, MAX_NAME_BYTES) == MAX_NAME_BYTES || strchr(name, '/') != NULL) {
                return cubby_fail(error, CUBBY_INVALID,
                                  "it links a library by path, or too many: link each by name");
            }
            cubby_array_push_take(found->needs, cubby_string(name));
        } else if (entry.d_tag == DT_RPATH) {
            cubby_text paths = cubby_text_of(name_at(in, entry.d_un.d_val));
            origin =
                cubby_text_equals(paths, "$ORIGIN") || cubby_text_starts_with(paths, "$ORIGIN:");
        }
        runpath |= entry.d_tag == DT_RUNPATH;
    }
    found->looks_beside_itself = origin && !runpath;
    return 0;
}

static void note_version(const char *name, library *found) {
    if (strcmp(name, "GLIBC_ABI_DT_RELR") == 0) {
        name = "GLIBC_2.36";
    }
    if (strncmp(name, "GLIBC_2.", strlen("GLIBC_2.")) != 0) {
        return;
    }
    const char *version = name + strlen("GLIBC_");
    size_t size = strspn(version, "0123456789.");
    if (size < sizeof found->glibc && version[size] == '\0' &&
        strverscmp(version, found->glibc) > 0) {
        memcpy(found->glibc, version, size + 1);
    }
}

/* Both chains only go forward, and `steps` bounds their product. */
static void read_versions(const section *in, library *found) {
    size_t steps = in->data->d_size / sizeof(GElf_Vernaux);
    size_t size = in->data->d_size;
    GElf_Verneed need;
    for (size_t at = 0; at < size && gelf_getverneed(in->data, (int)at, &need) != NULL;
         at = need.vn_next != 0 ? at + need.vn_next : size) {
        GElf_Vernaux version;
        for (size_t aux = at + need.vn_aux;
             steps > 0 && aux < size && gelf_getvernaux(in->data, (int)aux, &version) != NULL;
             aux = version.vna_next != 0 ? aux + version.vna_next : size, steps--) {
            note_version(name_at(in, version.vna_name), found);
        }
    }
}

static void read_entry(const section *in, library *found) {
    GElf_Sym symbol;
    for (int i = 0; gelf_getsym(in->data, i, &symbol) != NULL; i++) {
        GElf_Shdr home;
        if (symbol.st_shndx == SHN_UNDEF ||
            strcmp(name_at(in, symbol.st_name), "cubby_plugin_entry") != 0 ||
            gelf_getshdr(elf_getscn(in->elf, symbol.st_shndx), &home) == NULL) {
            continue;
        }
        int64_t offset = (int64_t)(symbol.st_value - home.sh_addr + home.sh_offset);
        Elf_Data *first = elf_getdata_rawchunk(in->elf, offset, sizeof(uint32_t), ELF_T_WORD);
        if (first != NULL) {
            memcpy(&found->abi_version, first->d_buf, sizeof(uint32_t));
        }
        return;
    }
}

static int read_section(Elf *elf, Elf_Scn *place, size_t names, library *found,
                        cubby_error *error) {
    section in = {.elf = elf};
    if (gelf_getshdr(place, &in.header) == NULL) {
        return cubby_fail(error, CUBBY_INVALID, "it is damaged (%s)", elf_errmsg(-1));
    }
    in.data = elf_getdata(place, NULL);
    if (in.data == NULL || in.data->d_buf == NULL) {
        return 0;
    }
    const char *name = elf_strptr(elf, names, in.header.sh_name);
    if (in.header.sh_type == SHT_DYNAMIC) {
        return read_dynamic(&in, found, error);
    }
    if (in.header.sh_type == SHT_GNU_verneed) {
        read_versions(&in, found);
    } else if (in.header.sh_type == SHT_DYNSYM) {
        read_entry(&in, found);
    } else if (name != NULL && strcmp(name, ".cubby_manifest") == 0 && found->manifest == NULL) {
        const char *text = in.data->d_buf;
        found->manifest = cubby_bytes(text, strnlen(text, in.data->d_size));
    }
    return 0;
}

static void elf_clear(Elf **elf) {
    elf_end(*elf);
}

int library_inspect(cubby_text image, library *found, cubby_error *error) {
    elf_version(EV_CURRENT);
    CUBBY_CLEANUP(elf_clear) Elf *elf = elf_memory((char *)image.data, image.size);
    GElf_Ehdr header;
    size_t names = 0;
    size_t count = 0;
    if (elf_kind(elf) != ELF_K_ELF || gelf_getehdr(elf, &header) == NULL ||
        header.e_type != ET_DYN || elf_getshdrstrndx(elf, &names) != 0 ||
        elf_getshdrnum(elf, &count) != 0 || count == 0 || count > MAX_SECTIONS) {
        return cubby_fail(error, CUBBY_INVALID, "it is not a whole shared library for Linux");
    }
    for (size_t i = 0; i < CUBBY_COUNT(architectures); i++) {
        if (architectures[i].machine == header.e_machine &&
            architectures[i].class == header.e_ident[EI_CLASS]) {
            found->architecture = architectures[i].name;
        }
    }
    if (found->architecture == NULL) {
        return cubby_fail(error, CUBBY_INVALID,
                          "it is for an unknown architecture (ELF machine %u)", header.e_machine);
    }
    snprintf(found->glibc, sizeof found->glibc, "2.0");
    found->needs = cubby_array();
    for (Elf_Scn *place = NULL; (place = elf_nextscn(elf, place)) != NULL;) {
        CUBBY_TRY(read_section(elf, place, names, found, error));
    }
    return cubby_value_failed(found->needs) ? cubby_fail_memory(error) : 0;
}

void library_clear(library *found) {
    cubby_value_clear(&found->needs);
    cubby_value_clear(&found->manifest);
}
