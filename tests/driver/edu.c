// SPDX-License-Identifier: GPL-2.0
/* QEMU's `edu` PCI device, which gives the driver a BAR, an IOMMU and a DMA engine. */
#include <linux/iopoll.h>
#include <linux/pci.h>

#include "buggy.h"

#define EDU_VENDOR	    0x1234
#define EDU_DEVICE	    0x11e8
#define EDU_DMA_BITS	    28
#define EDU_DMA_SOURCE	    0x80
#define EDU_DMA_DESTINATION 0x88
#define EDU_DMA_COUNT	    0x90
#define EDU_DMA_COMMAND	    0x98
#define EDU_DMA_RUN	    BIT(0)
#define EDU_DMA_TO_RAM	    BIT(1)
#define EDU_OWN_MEMORY	    0x40000

#define POLL_MICROSECONDS    (10 * USEC_PER_MSEC)
#define TIMEOUT_MICROSECONDS (30 * USEC_PER_SEC)

static struct pci_dev *edu;
static void __iomem *registers;
/* Held while the device is away from the DMA API's domain, or transfers. */
static DEFINE_MUTEX(edu_lock);

struct device *buggy_edu_device(void)
{
	return &edu->dev;
}

/* The first frame of the BAR, or 0 if it is smaller than asked. */
unsigned long buggy_edu_bar_pfn(unsigned int pages)
{
	return pages <= PHYS_PFN(pci_resource_len(edu, 0)) ? PHYS_PFN(pci_resource_start(edu, 0)) :
							     0;
}

struct iommu_domain *buggy_edu_new_domain(void)
{
	struct iommu_domain *domain = compat_alloc_domain(&edu->dev);
	int error;

	if (IS_ERR(domain))
		return domain;
	/* Older kernels give a domain its tables and its superpages on the first attach. */
	mutex_lock(&edu_lock);
	error = iommu_attach_device(domain, &edu->dev);
	if (!error)
		iommu_detach_device(domain, &edu->dev);
	mutex_unlock(&edu_lock);

	if (!error && !(domain->pgsize_bitmap & PMD_SIZE))
		error = -EOPNOTSUPP; /* the huge scenarios would test small entries */
	if (!error)
		return domain;
	iommu_domain_free(domain);
	return ERR_PTR(error);
}

static int transfer_word(u64 source, u64 destination, u32 direction)
{
	u32 command;

	writeq(source, registers + EDU_DMA_SOURCE);
	writeq(destination, registers + EDU_DMA_DESTINATION);
	writeq(sizeof(u64), registers + EDU_DMA_COUNT);
	writel(EDU_DMA_RUN | direction, registers + EDU_DMA_COMMAND);
	return readl_poll_timeout(registers + EDU_DMA_COMMAND, command, !(command & EDU_DMA_RUN),
				  POLL_MICROSECONDS, TIMEOUT_MICROSECONDS);
}

static int fetch_word(struct iommu_domain *domain, dma_addr_t iova)
{
	bool is_attached = domain == iommu_get_domain_for_dev(&edu->dev);
	int error = is_attached ? 0 : iommu_attach_device(domain, &edu->dev);

	if (error)
		return error;
	error = transfer_word(iova, EDU_OWN_MEMORY, 0);
	if (!is_attached)
		iommu_detach_device(domain, &edu->dev);
	return error;
}

/* Has the device read a word through the domain, and then write it to a page of the driver. */
int buggy_edu_read(struct iommu_domain *domain, dma_addr_t iova, u64 *word)
{
	dma_addr_t landing_iova;
	u64 *landing = dma_alloc_coherent(&edu->dev, PAGE_SIZE, &landing_iova, GFP_KERNEL);
	int error;

	if (!landing)
		return -ENOMEM;
	mutex_lock(&edu_lock);
	error = fetch_word(domain, iova);
	if (!error)
		error = transfer_word(EDU_OWN_MEMORY, landing_iova, EDU_DMA_TO_RAM);
	mutex_unlock(&edu_lock);
	*word = *landing;
	dma_free_coherent(&edu->dev, PAGE_SIZE, landing, landing_iova);
	return error;
}

static int edu_probe(struct pci_dev *device, const struct pci_device_id *id)
{
	struct iommu_domain *domain = iommu_get_domain_for_dev(&device->dev);
	int error;

	if (edu)
		return -EBUSY;
	if (!domain || !(domain->type & __IOMMU_DOMAIN_DMA_API))
		return dev_err_probe(&device->dev, -ENODEV, "no IOMMU translates for it\n");
	error = pcim_enable_device(device);
	if (!error)
		error = dma_set_mask_and_coherent(&device->dev, DMA_BIT_MASK(EDU_DMA_BITS));
	if (error)
		return error;
	registers = pcim_iomap(device, 0, PAGE_SIZE);
	if (!registers)
		return -ENOMEM;
	pci_set_master(device);
	edu = device;
	return 0;
}

static const struct pci_device_id edu_ids[] = { { PCI_DEVICE(EDU_VENDOR, EDU_DEVICE) }, {} };

static struct pci_driver edu_driver = {
	.name = BUGGY_DEVICE_NAME,
	.id_table = edu_ids,
	.probe = edu_probe,
	.driver = { .suppress_bind_attrs = true, .probe_type = PROBE_FORCE_SYNCHRONOUS },
};

int buggy_edu_register(void)
{
	int error = pci_register_driver(&edu_driver);

	if (error || edu)
		return error;
	pr_err(BUGGY_DEVICE_NAME ": needs QEMU's edu device behind an IOMMU\n");
	pci_unregister_driver(&edu_driver);
	return -ENODEV;
}

void buggy_edu_unregister(void)
{
	pci_unregister_driver(&edu_driver);
}
