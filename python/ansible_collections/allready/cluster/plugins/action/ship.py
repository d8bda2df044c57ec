"""Moves a shipment into the nodes' depots: wheels, an image, or a job's project, data and packages."""

import base64
import contextlib
import time
from dataclasses import replace

from allready.ansible.remote import HOURS, NodeStep
from allready.ansible.step import Meter, PerNode, say
from allready.files.shipment import Batches, Leg, Shipment, Waybill, remaining, routes
from allready.node.run.depot import blobs, relay, stock
from allready.node.run.depot.blobs import Piece
from allready.node.run.depot.relay import Relay
from allready.node.run.depot.stock import Stock
from allready.node.system import NodeError, amount

_MIB = 1 << 20
_PULL_SECONDS, _PULL_PIECES = 10, 20_000


class ActionModule(NodeStep):
    tolerant = True

    def survey(self, waybill: Waybill) -> Stock:
        shipment = waybill.load("shipment", Shipment)
        request = (shipment.sizes(self.node), shipment.limits.get(self.node, 0), shipment.peering(self.node))
        found = self.call(3600, stock.survey, shipment.place, *request)
        waybill.save(f"stock {self.node}", found)
        return replace(found, missing=[])

    def route(self, waybill: Waybill, stocks: PerNode[Stock]) -> dict[str, Relay | None]:
        shipment = waybill.load("shipment", Shipment)
        present = [node for node in stocks.values if node in waybill.nodes]
        legs = routes(shipment, {node: waybill.load(f"stock {node}", Stock) for node in present})
        for node, own in legs.items():
            waybill.save(f"legs {node}", own)
        if moved := [leg for own in legs.values() for leg in own]:
            sent = sum(remaining(leg.pieces) for leg in moved if leg.source is None)
            passed = sum(remaining(leg.pieces) for leg in moved) - sent
            say(f"Sending {shipment.what}: {amount(sent)} from this machine, and {amount(passed)} between nodes.")
        return {node: stocks.values[node].relay for node in present}

    def move(self, waybill: Waybill, own: Stock, relays: dict[str, Relay | None]) -> bool:
        """Tells whether something is left that only another node has."""
        shipment, legs = waybill.load("shipment", Shipment), waybill.load(f"legs {self.node}", list[Leg])
        meter, left = Meter(self.node, sum(remaining(leg.pieces) for leg in legs)), list[Piece]()
        try:
            for leg in legs:
                rest = self._pull(own, relays.get(leg.source), leg, meter) if leg.source else leg.pieces
                here = shipment.paths(None)
                self._push(own, [piece for piece in rest if piece.digest in here], here, meter)
                left += [piece for piece in rest if piece.digest not in here]
        except NodeError as error:
            self._expect_no_more(own)
            if error.kind != "disk-full":
                raise
            self.call(3600, stock.give_way, own.root, [piece.digest for leg in legs for piece in leg.pieces])
            said = f"{error}. What no job uses has now been dropped from {own.root}, so another try may fit."
            raise NodeError(f"{said} Under a quota, set allready_cache_gb well below it.", "disk-full") from None
        if left:
            self._expect_no_more(own)
        waybill.save(f"left {self.node}", left)
        return bool(left)

    def collect(self, waybill: Waybill, moved: PerNode[bool]) -> None:
        """Brings to the controller what this node has, and another could not fetch from it."""
        paths = waybill.load("shipment", Shipment).paths(self.node)
        short = [node for node in waybill.nodes if moved.values.get(node)]
        left = [piece for node in short for piece in waybill.load(f"left {node}", list[Piece])]
        wanted = {piece.digest: Piece(piece.digest, piece.size) for piece in left if piece.digest in paths}
        for batch in Batches(list(wanted.values()), 16 * _MIB):
            encoded = self.call(3600, blobs.read, batch, {piece.digest: paths[piece.digest] for piece in batch})
            data, start = memoryview(base64.b64decode(encoded)), 0
            for piece in batch:
                with open(waybill.file(piece.digest), "ab") as file:
                    start += file.write(data[start : start + piece.length])

    def finish(self, waybill: Waybill, stocks: PerNode[Stock], moved: PerNode[bool]) -> str:
        """Gives the depot's directory, or the failure of whichever step failed on this node."""
        own = stocks.values.get(self.node)
        if own and own.relay:
            with contextlib.suppress(NodeError):
                self.call(60, relay.close, own.relay.session)
        if moved.of(self.node, False) and own:
            left, shipment = waybill.load(f"left {self.node}", list[Piece]), waybill.load("shipment", Shipment)
            paths = {piece.digest: str(waybill.file(piece.digest)) for piece in left}
            if lost := [shipment.blobs[piece.digest] for piece in left if not waybill.file(piece.digest).exists()]:
                raise NodeError(f"{lost[0].path} could not be had from {lost[0].node}.")
            self._push(own, left, paths, Meter(self.node, remaining(left)))
        return stocks.of(self.node, Stock("", "", [])).root

    def _pull(self, own: Stock, source: Relay | None, leg: Leg, meter: Meter) -> list[Piece]:
        """Returns what the peer did not give."""
        pieces, session = leg.pieces, own.relay.session if own.relay else ""
        try:
            while pieces and source:
                asked, later = pieces[:_PULL_PIECES], pieces[_PULL_PIECES:]
                left = self.call(HOURS, relay.pull, own.root, source, asked, session, _PULL_SECONDS)
                meter.advance(remaining(asked) - remaining(left))
                pieces = left + later
        except NodeError as error:
            if error.kind == "disk-full":
                raise
            say(f"{self.node} could not fetch from {leg.source} ({error}), so this machine sends to it.")
            return self.call(3600, stock.missing, own.root, {piece.digest: piece.size for piece in pieces})
        return pieces

    def _push(self, own: Stock, pieces: list[Piece], paths: dict[str, str], meter: Meter) -> None:
        batches = Batches(pieces, 4 * _MIB)
        for batch in batches:
            began = time.monotonic()
            try:
                data = blobs.gather(batch, paths)
            except OSError as error:
                raise NodeError(f"On this machine: {error}") from None
            self.stream(data, 3600, blobs.receive, own.root, batch, own.relay.session if own.relay else "")
            meter.advance(len(data))
            # Large enough to hide the cost of a call, and small enough for the meter to move.
            batches.limit = min(2 * batches.limit, 32 * _MIB) if time.monotonic() - began < 2 else batches.limit

    def _expect_no_more(self, own: Stock) -> None:
        if own.relay:
            with contextlib.suppress(NodeError):
                self.call(20, relay.expect_no_more, own.relay.session)
