"""Servers on a three-member etcd, each reaching each member over a link of its own."""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

import aiohttp

from tests.support.etcd import running_cluster
from tests.support.proxy import linked
from tests.support.server_process import server_process


@dataclass
class Deployment:
    members: list
    servers: list
    # For each server, its links to the members.
    links: list
    http: aiohttp.ClientSession


def session():
    http = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), read_bufsize=2**23)
    # aiohttp would send a PUT or DELETE again when a connection breaks, and report only the second answer.
    http._retry_connection = False
    return http


@asynccontextmanager
async def deployed(folder, *, servers=2, etcd="etcd", module=("apiserver",)):
    async with AsyncExitStack() as stack:
        members = stack.enter_context(running_cluster(folder, name=etcd))
        links = [[await stack.enter_async_context(linked(each.port)) for each in members] for _ in range(servers)]
        processes = []
        for number, own in enumerate(links):
            # Each begins with another member.
            endpoints = ",".join(link.url for link in own[number:] + own[:number])
            process = server_process(folder / f"server{number}.log", f"--etcd={endpoints}", module=module)
            processes.append(stack.enter_context(process))
        await asyncio.gather(*(process.start() for process in processes))
        yield Deployment(members, processes, links, await stack.enter_async_context(session()))
