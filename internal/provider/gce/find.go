package gce

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"google.golang.org/api/compute/v1"
	"google.golang.org/api/googleapi"

	"github.com/muster/muster/internal/provider"
)

const (
	pageSize = 500
	// instanceFields leaves out the metadata, which can be half a megabyte for each machine.
	instanceFields googleapi.Field = "nextPageToken,unreachables," +
		"items/*/instances(selfLink,status,statusMessage,labels,creationTimestamp,lastStartTimestamp,scheduling,networkInterfaces)"
)

// Find implements provider.Provider.
func (p *Provider) Find(ctx context.Context, query provider.Query) ([]provider.Resource, error) {
	found, err := p.findMachines(ctx, query)
	if query.MachinesOnly {
		return found, err
	}
	var disks, images, keys []provider.Resource
	var disksErr, imagesErr, keysErr error
	var calls sync.WaitGroup
	calls.Go(func() { disks, disksErr = p.findDisks(ctx, query, found) })
	calls.Go(func() { images, imagesErr = p.findImages(ctx, query) })
	calls.Go(func() { keys, keysErr = p.findLoginKeys(ctx, query) })
	calls.Wait()
	others := slices.Concat(disks, images, keys)
	p.markRequested(ctx, others)
	return append(found, others...), errors.Join(err, disksErr, imagesErr, keysErr)
}

func (p *Provider) findMachines(ctx context.Context, query provider.Query) ([]provider.Resource, error) {
	var machines []provider.Resource
	var unreachable []string
	spot := map[string]*compute.Instance{}
	call := p.compute.Instances.AggregatedList(p.project).Filter(filterFor(query)).MaxResults(pageSize).Fields(instanceFields)
	err := call.Pages(ctx, func(page *compute.InstanceAggregatedList) error {
		unreachable = append(unreachable, page.Unreachables...)
		for _, zone := range page.Items {
			for _, instance := range zone.Instances {
				machine := machineOf(instance)
				if !selects(query, machine.Stack) {
					continue
				}
				machines = append(machines, machine)
				if s := instance.Scheduling; s != nil && (s.Preemptible || s.ProvisioningModel == "SPOT") {
					spot[machine.ID] = instance
				}
			}
		}
		return nil
	})
	p.markRequested(ctx, machines)
	if err := listError("instances", err, unreachable); err != nil {
		return machines, err
	}
	return p.markPreempted(ctx, query, machines, spot), nil
}

// listError keeps a zone that did not answer from passing for an empty one.
func listError(what string, err error, unreachable []string) error {
	if err == nil && len(unreachable) > 0 {
		return provider.Classify(provider.Transient, fmt.Errorf("listing %s: Google cannot reach %s", what, strings.Join(unreachable, ", ")))
	}
	return explain("listing "+what, err)
}

func machineOf(instance *compute.Instance) provider.Resource {
	machine := labelled(provider.KindMachine, relative(instance.SelfLink), instance.Labels, instance.CreationTimestamp)
	switch instance.Status {
	case "RUNNING":
	case "PENDING_STOP", "STOPPING", "SUSPENDING", "DEPROVISIONING":
		machine.State = provider.Stopping
	case "TERMINATED", "STOPPED", "SUSPENDED": // TERMINATED keeps its disk, and can be started
		machine.State = provider.Stopped
		if instance.StatusMessage != "" {
			machine.Cause = provider.Classify(provider.Permanent, errors.New(instance.StatusMessage))
		}
	default:
		machine.State = provider.Pending
	}
	if len(instance.NetworkInterfaces) == 0 {
		return machine
	}
	nic := instance.NetworkInterfaces[0]
	machine.PrivateAddress = nic.NetworkIP
	if instance.Labels[labelAddress] != "external" {
		machine.Address = nic.NetworkIP
	} else if len(nic.AccessConfigs) > 0 {
		machine.Address = nic.AccessConfigs[0].NatIP
	}
	return machine
}

// findDisks leaves out the disks of listed machines, which go with them. One that stays shows then.
func (p *Provider) findDisks(ctx context.Context, query provider.Query, machines []provider.Resource) ([]provider.Resource, error) {
	listed := map[string]bool{}
	for _, machine := range machines {
		listed[machine.ID] = machine.State != provider.Gone
	}
	var disks []provider.Resource
	var unreachable []string
	call := p.compute.Disks.AggregatedList(p.project).Filter(filterFor(query)).MaxResults(pageSize)
	err := call.Pages(ctx, func(page *compute.DiskAggregatedList) error {
		unreachable = append(unreachable, page.Unreachables...)
		for _, zone := range page.Items {
			for _, disk := range zone.Disks {
				r := labelled(KindDisk, relative(disk.SelfLink), disk.Labels, disk.CreationTimestamp)
				if disk.Status == "DELETING" {
					r.State = provider.Dying
				}
				if selects(query, r.Stack) && (len(disk.Users) == 0 || !listed[relative(disk.Users[0])]) {
					disks = append(disks, r)
				}
			}
		}
		return nil
	})
	return disks, listError("disks", err, unreachable)
}

func (p *Provider) findImages(ctx context.Context, query provider.Query) (images []provider.Resource, err error) {
	err = p.compute.Images.List(p.project).Filter(filterFor(query)).MaxResults(pageSize).Pages(ctx, func(page *compute.ImageList) error {
		for _, image := range page.Items {
			if r := imageOf(image).Resource; selects(query, r.Stack) {
				images = append(images, r)
			}
		}
		return nil
	})
	return images, explain("listing images", err)
}
