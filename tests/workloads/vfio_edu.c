// SPDX-License-Identifier: GPL-2.0
/*
 * vfio_edu GROUP ADDRESS: drive QEMU's edu device through VFIO, copy a text by
 * DMA and print it, then exit with mappings left in the IOMMU domain.
 */
#include "vfio.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define AREA_SIZE   (4UL << 20)
#define SOURCE_IOVA 0x1000000
#define TARGET_IOVA 0x2000000

#define PCI_COMMAND		  4
#define PCI_MEMORY_AND_BUS_MASTER 0x6

#define EDU_BUFFER	  0x40000
#define EDU_DMA_REGISTERS 0x80
#define EDU_DMA_RUN	  0x1
#define EDU_DMA_TO_RAM	  0x2

struct edu_dma {
	uint64_t source;
	uint64_t target;
	uint64_t size;
	uint64_t command;
};

static struct vfio_region_info region(int device, unsigned int index)
{
	struct vfio_region_info info = { .argsz = sizeof(info), .index = index };

	must(ioctl(device, VFIO_DEVICE_GET_REGION_INFO, &info), "region");
	return info;
}

static volatile struct edu_dma *enable(int device)
{
	struct vfio_region_info config = region(device, VFIO_PCI_CONFIG_REGION_INDEX);
	struct vfio_region_info bar = region(device, VFIO_PCI_BAR0_REGION_INDEX);
	const uint16_t command = PCI_MEMORY_AND_BUS_MASTER;

	must(pwrite(device, &command, sizeof(command), config.offset + PCI_COMMAND), "enable");
	return (void *)(must_map(bar.size, MAP_SHARED, device, bar.offset) + EDU_DMA_REGISTERS);
}

static void transfer(volatile struct edu_dma *dma, uint64_t source, uint64_t target, size_t size)
{
	dma->source = source;
	dma->target = target;
	dma->size = size;
	dma->command = EDU_DMA_RUN | (source == EDU_BUFFER ? EDU_DMA_TO_RAM : 0);
	while (dma->command & EDU_DMA_RUN)
		usleep(10000);
}

int main(int argc, char **argv)
{
	static const char text[] = "copied by the device";
	char *source = must_map_anonymous(AREA_SIZE, MAP_PRIVATE);
	char *target = must_map_anonymous(AREA_SIZE, MAP_PRIVATE);
	volatile struct edu_dma *dma;
	struct vfio vfio;

	if (argc != 3)
		errx(2, "usage: vfio_edu GROUP ADDRESS");
	vfio = vfio_open(argv[1]);
	dma = enable(must(ioctl(vfio.group, VFIO_GROUP_GET_DEVICE_FD, argv[2]), argv[2]));

	vfio_map(vfio, SOURCE_IOVA, source, AREA_SIZE);
	vfio_map(vfio, TARGET_IOVA, target, AREA_SIZE);
	memcpy(source, text, sizeof(text));
	/* VFIO's pin is now all that keeps these pages. */
	munmap(source, AREA_SIZE);
	transfer(dma, SOURCE_IOVA, EDU_BUFFER, sizeof(text));
	transfer(dma, EDU_BUFFER, TARGET_IOVA, sizeof(text));
	vfio_unmap(vfio, SOURCE_IOVA, AREA_SIZE);
	puts(target);
	return 0;
}
