/*
 * Buffers that map as nvmap's do on Linux 4.9, for arm64 test guests of Linux 5.10 to 6.1. All
 * share one inode and are named anon_inode:dmabuf. Their pages belong to no file, so a shared
 * futex fails on them. A buffer's page list never changes, and the rest of it is atomic.
 */
#include <linux/anon_inodes.h>
#include <linux/fs.h>
#include <linux/miscdevice.h>
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/pagemap.h>
#include <linux/sched/task_stack.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "interface.h"

struct buffer {
    atomic_t mode, exclusives;
    unsigned long page_count;
    struct page *pages[];
};

static struct buffer *buffer_of(const struct vm_fault *fault)
{
    return fault->vma->vm_file->private_data;
}

static vm_fault_t supply_page(struct vm_fault *fault)
{
    struct buffer *buffer = buffer_of(fault);

    if (fault->pgoff >= buffer->page_count)
        return VM_FAULT_SIGBUS;
    fault->page = buffer->pages[fault->pgoff];
    get_page(fault->page);
    return 0;
}

/* STXR, STLXR and their pair forms, of any width. The Nano's core has no other atomic store. */
static bool is_exclusive_store(u32 instruction)
{
    return (instruction & 0x3fc00000) == 0x08000000;
}

static vm_fault_t watch_store(struct vm_fault *fault)
{
    const void __user *code = (const void __user *)instruction_pointer(task_pt_regs(current));
    u32 instruction;

    if (!copy_from_user_nofault(&instruction, code, sizeof instruction) &&
        is_exclusive_store(instruction))
        atomic_inc(&buffer_of(fault)->exclusives);
    lock_page(fault->page);
    return VM_FAULT_LOCKED;
}

/* The kernel never merges a VMA that has this operation, whatever it does. */
static void close_mapping(struct vm_area_struct *vma)
{
}

static const struct vm_operations_struct operations_by_mode[] = {
    [NVMAP_MODEL_WRITE_COMBINED] = {.fault = supply_page, .close = close_mapping},
    [NVMAP_MODEL_UNCACHED] = {.fault = supply_page, .close = close_mapping},
    [NVMAP_MODEL_WATCHED] = {.fault = supply_page,
                             .close = close_mapping,
                             .page_mkwrite = watch_store},
};

static int buffer_map(struct file *file, struct vm_area_struct *vma)
{
    struct buffer *buffer = file->private_data;
    int mode = atomic_read(&buffer->mode);

    if (vma->vm_pgoff > buffer->page_count || vma_pages(vma) > buffer->page_count - vma->vm_pgoff)
        return -EINVAL;
    vma->vm_ops = &operations_by_mode[mode];
    vma->vm_flags |= VM_SHARED | VM_DONTCOPY | VM_DONTDUMP | VM_DONTEXPAND;
    vma->vm_page_prot = mode == NVMAP_MODEL_UNCACHED ? pgprot_noncached(vma->vm_page_prot)
                                                     : pgprot_writecombine(vma->vm_page_prot);
    return 0;
}

static long buffer_control(struct file *file, unsigned command, unsigned long argument)
{
    struct buffer *buffer = file->private_data;

    switch (command) {
    case NVMAP_MODEL_SET_MODE:
        if (argument >= ARRAY_SIZE(operations_by_mode))
            return -EINVAL;
        atomic_set(&buffer->mode, argument);
        return 0;
    case NVMAP_MODEL_COUNT_EXCLUSIVES:
        return atomic_read(&buffer->exclusives);
    default:
        return -ENOTTY;
    }
}

static void buffer_free(struct buffer *buffer)
{
    unsigned long i;

    for (i = 0; i < buffer->page_count && buffer->pages[i]; i++)
        put_page(buffer->pages[i]);
    kvfree(buffer);
}

static int buffer_release(struct inode *inode, struct file *file)
{
    buffer_free(file->private_data);
    return 0;
}

static const struct file_operations buffer_operations = {
    .owner = THIS_MODULE,
    .mmap = buffer_map,
    .unlocked_ioctl = buffer_control,
    .release = buffer_release,
};

static bool buffer_fill(struct buffer *buffer)
{
    unsigned long i;

    for (i = 0; i < buffer->page_count; i++) {
        buffer->pages[i] = alloc_page(GFP_USER | __GFP_ZERO | __GFP_NORETRY | __GFP_NOWARN);
        if (!buffer->pages[i])
            return false;
        cond_resched();
    }
    return true;
}

static long device_control(struct file *file, unsigned command, unsigned long size)
{
    unsigned long page_count = PAGE_ALIGN(size) / PAGE_SIZE;
    struct buffer *buffer;
    int descriptor = -ENOMEM;

    if (command != NVMAP_MODEL_CREATE)
        return -ENOTTY;
    if (!page_count)
        return -EINVAL;
    if (page_count > si_mem_available())
        return -ENOMEM;
    buffer = kvzalloc(struct_size(buffer, pages, page_count), GFP_KERNEL);
    if (!buffer)
        return -ENOMEM;
    buffer->page_count = page_count;
    if (buffer_fill(buffer))
        descriptor = anon_inode_getfd("dmabuf", &buffer_operations, buffer, O_RDWR | O_CLOEXEC);
    if (descriptor < 0)
        buffer_free(buffer);
    return descriptor;
}

static const struct file_operations device_operations = {
    .owner = THIS_MODULE,
    .unlocked_ioctl = device_control,
};

static struct miscdevice device = {
    .name = NVMAP_MODEL_NAME,
    .minor = MISC_DYNAMIC_MINOR,
    .mode = 0666,
    .fops = &device_operations,
};

module_misc_device(device);
MODULE_DESCRIPTION("Buffers that map as nvmap's do, for pinshim's tests");
MODULE_LICENSE("Dual MIT/GPL");
