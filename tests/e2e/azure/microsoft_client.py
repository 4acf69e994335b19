"""Drives the ARM stand-in with Microsoft's own client. microsoft_client.rs sets the scene."""

import sys
import time

from azure.core import exceptions
from azure.core.credentials import AccessToken
from azure.mgmt.compute import ComputeManagementClient
from azure.mgmt.network import NetworkManagementClient, models

url, authority, token, subscription, group = sys.argv[1:]


class Credential:
    def get_token(self, *_scopes, **_options):
        return AccessToken(token, int(time.time()) + 3600)


options = {"base_url": url, "connection_verify": authority, "polling_interval": 0.1}
network = NetworkManagementClient(Credential(), subscription, **options)
compute = ComputeManagementClient(Credential(), subscription, **options)
tables = network.route_tables


def route(name, prefix):
    return models.Route(
        name=name,
        address_prefix=prefix,
        next_hop_type="VirtualAppliance",
        next_hop_ip_address="10.0.0.4",
    )


def write(name, routes, **extra):
    table = models.RouteTable(location="westeurope", routes=routes)
    return tables.begin_create_or_update(group, name, table, **extra).result()


def refusal(call):
    try:
        call()
    except exceptions.HttpResponseError as error:
        return error.error.code
    raise AssertionError("the call succeeded")


assert refusal(lambda: tables.get(group, "pods")) == "ResourceNotFound"
first = write("pods", [route("a", "10.244.0.0/24")])
assert first.provisioning_state == "Succeeded"
both = [*first.routes, route("b", "10.244.1.0/24")]
second = write("pods", both, headers={"If-Match": first.etag})
assert [each.name for each in second.routes] == ["a", "b"]

stale = {"If-Match": first.etag}
assert refusal(lambda: write("pods", [], headers=stale)) == "PreconditionFailed"
twice = [*both, route("c", "10.244.1.0/24")]
assert refusal(lambda: write("pods", twice)) == "RouteConflict"
assert refusal(lambda: write("doomed", [])) == "InternalServerError"
assert [table.name for table in tables.list(group)] == ["doomed", "pods"]
tables.begin_delete(group, "doomed").result()
assert [table.name for table in tables.list(group)] == ["pods"]

vm = compute.virtual_machines.get(group, "solo", expand="instanceView")
assert vm.instance_view.statuses[1].code == "PowerState/running"
assert (vm.zones, vm.hardware_profile.vm_size) == (["1"], "Standard_D2s_v3")
nic = network.network_interfaces.get(group, "solo")
assert nic.id == vm.network_profile.network_interfaces[0].id

instances = compute.virtual_machine_scale_set_vms.list(group, "pool")
assert [each.os_profile.computer_name for each in instances] == [
    "pool000000",
    "pool000001",
]
interfaces = network.network_interfaces
nics = interfaces.list_virtual_machine_scale_set_network_interfaces(group, "pool")
assert [each.ip_configurations[0].private_ip_address for each in nics] == [
    "10.0.1.0",
    "10.0.1.1",
]
