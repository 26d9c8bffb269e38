"""A proxy that ends TLS and passes the bytes on, as a load balancer does."""

import asyncio
import ssl
import subprocess
import threading
from contextlib import contextmanager, suppress


@contextmanager
def tls_proxy(folder, port, server, alpn=None):
    """It listens on 127.0.0.1 as localhost. Gives the file of its certificate."""
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1"
    names = "-subj /CN=localhost -addext subjectAltName=DNS:localhost"
    names += " -addext basicConstraints=CA:FALSE" * bool(alpn)  # gRPC clients insist
    files = ["-keyout", key, "-out", certificate]
    subprocess.run([*make.split(), *names.split(), *files], check=True, capture_output=True)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(certificate, key)
    if alpn:
        context.set_alpn_protocols([alpn])
    listening, ending = threading.Event(), threading.Event()

    async def pipe(reader, writer):
        with suppress(OSError):
            while data := await reader.read(65536):
                writer.write(data)
        writer.close()

    async def connected(reader, writer):
        with suppress(OSError, asyncio.CancelledError):
            replies, requests = await asyncio.open_connection(server.host, server.port)
            await asyncio.gather(pipe(reader, requests), pipe(replies, writer))

    async def run():
        listener = await asyncio.start_server(connected, "127.0.0.1", port, ssl=context)
        listening.set()
        await asyncio.to_thread(ending.wait)
        listener.close()

    thread = threading.Thread(target=asyncio.run, args=(run(),))
    thread.start()
    try:
        assert listening.wait(30)
        yield certificate
    finally:
        ending.set()
        thread.join()
