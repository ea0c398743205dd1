"""A NapCat of our own: one QQ login behind a WebSocket server, with NapCat's limits and quirks.

It shares no disk with the bot, and serves QQ's files on its own port. It is stricter than NapCat:
a call with a field that NapCat's schema lacks is noted in `faults`.
"""

import base64
import copy
import hashlib
import itertools
import json
import re
import secrets
import threading
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import parse_qs, urlsplit

from websockets.datastructures import Headers
from websockets.exceptions import ConnectionClosed
from websockets.http11 import Response
from websockets.sync.server import serve

MAX_FRAME = 50 << 20
MAX_TEXT = 4500  # QQ states no limit. This one is a guess.
ROBOTS = range(3889000000, 3890000000)
TYPING_SECONDS = 4
ORIGIN = "@@origin@@"  # Becomes the address by which each client came.

ID, FLAG = (str, int), (bool, str)
SEND = {"message": (str, list, dict), "auto_escape?": FLAG, "timeout?": int}
HISTORY = {"message_seq?": ID, "count?": int, "disable_get_url?": bool, "parse_mult_msg?": bool}
SCHEMAS = {
    "get_login_info": {},
    "get_status": {},
    "get_robot_uin_range": {},
    "nc_get_packet_status": {},
    "send_private_msg": {"user_id": ID, "group_id?": ID} | SEND,
    "send_group_msg": {"group_id": ID} | SEND,
    "send_msg": {"message_type?": str, "user_id?": ID, "group_id?": ID} | SEND,
    "get_msg": {"message_id": ID},
    "get_forward_msg": {"id": str},
    "get_friend_msg_history": {"user_id": ID} | HISTORY,
    "get_group_msg_history": {"group_id": ID} | HISTORY,
    "get_group_member_list": {"group_id": ID},
    "get_group_file_url": {"group_id": ID, "file_id": str},
    "get_private_file_url": {"file_id": str},
    "get_record": {"file": str, "out_format": str},
    "set_input_status": {"user_id": ID, "event_type": int},
    "set_friend_add_request": {"flag": str, "remark?": str, "approve?": FLAG},
    "set_group_add_request": {"flag": str, "sub_type?": str, "approve?": FLAG},
    "upload_file_stream": {
        "stream_id": str,
        "chunk_data?": str,
        "chunk_index?": int,
        "total_chunks?": int,
        "is_complete?": bool,
        "file_retention?": int,
    },
}
ESCAPES = [("&", "&amp;"), ("[", "&#91;"), ("]", "&#93;"), (",", "&#44;")]


class FailedError(Exception):
    def __init__(self, message, retcode=1200):
        super().__init__(message)
        self.retcode = retcode


def refused_by_qq(result, words):
    verdict = json.dumps({"result": result, "errMsg": words}, indent=4, ensure_ascii=False)
    return FailedError(
        "EventChecker Failed: NTEvent serviceAndMethod:NodeIKernelMsgService/sendMsg "
        f"ListenerName:NodeIKernelMsgListener/onMsgInfoListUpdate EventRet:\n{verdict}\n"
    )


def segment(kind, /, **data):
    return {"type": kind, "data": data}


def escape(text, count=4):
    for plain, code in ESCAPES[:count]:
        text = text.replace(plain, code)
    return text


def unescape(text):
    for plain, code in reversed(ESCAPES):
        text = text.replace(code, plain)
    return text


def to_codes(segments):
    def one(kind, data):
        fields = "".join(f",{key}={escape(str(value))}" for key, value in data.items() if value)
        return escape(data["text"], 3) if kind == "text" else f"[CQ:{kind}{fields}]"

    return "".join(one(each["type"], each["data"]) for each in segments).strip()


def from_codes(text):
    segments = []
    for index, part in enumerate(re.split(r"\[CQ:(\w+(?:,\w+=[^,\]]*)*)]", text)):
        if index % 2:
            kind, *fields = part.split(",")
            pairs = (each.split("=", 1) for each in fields)
            segments.append(segment(kind, **{key: unescape(value) for key, value in pairs}))
        elif part:
            segments.append(segment("text", text=unescape(part)))
    return segments


@dataclass
class Message:
    peer: tuple[str, int]  # ("group" or "private", its number)
    sender: int
    segments: list  # That of a file has `blob` beside `type` and `data`.
    id: int
    time: int = field(default_factory=lambda: int(time.time()))
    failed: bool = False  # QQ keeps a send that failed in the history.
    extra: dict = field(default_factory=dict)


class NapCat:
    def __init__(self, heartbeat=30, **server_options):
        self.number, self.token = 10001, secrets.token_hex(12)
        self.online = self.packet_backend = True
        self.post_format = "array"
        self.lock = threading.RLock()
        self.names = {self.number: "Cubby"}
        self.groups, self.clients = {}, set()
        self.messages, self.by_id, self.forwards = [], {}, {}
        self.blobs, self.disk, self.streams = {}, {}, {}
        self.link_key = 0  # Links that were made with another have expired.
        self.typing_until, self.requests = {}, {}
        self.calls, self.downloads, self.faults = [], [], []
        self.refusals = []  # Of the next sends.

        # If set, it is given (action, params, run) on a thread for each call, and gives the data.
        self.intercept = None
        self.serials = itertools.count(7000000000000000000)
        self.closed = threading.Event()
        self.server = serve(
            self.serve_client, "127.0.0.1", 0, process_request=self.serve_file, max_size=MAX_FRAME,
            compression=None, ping_interval=None, close_timeout=1, **server_options,
        )  # fmt: skip
        self.server.socket.listen(512)
        self.port = self.server.socket.getsockname()[1]
        threading.Thread(target=self.server.serve_forever, daemon=True).start()
        if heartbeat:
            threading.Thread(target=self.keep_beating, args=(heartbeat,), daemon=True).start()

    def close(self):
        self.closed.set()
        for client in self.clients.copy():
            client.close()
        self.server.shutdown()

    def serve_file(self, client, request):
        if "Upgrade" in request.headers:
            return None
        self.downloads.append(request)
        if "Authorization" in request.headers:
            self.faults.append("a download had the token")
        url = urlsplit(request.path)
        data = self.blobs.get(url.path.removeprefix("/download/"))
        if data is None or parse_qs(url.query).get("rkey") != [str(self.link_key)]:
            return client.respond(400, "download url has expired")
        headers = {"Content-Length": str(len(data)), "Content-Disposition": "attachment"}
        return Response(200, "OK", Headers(headers | {"Connection": "close"}), data)

    def write(self, client, frame):
        if isinstance(frame, dict):
            origin = f"http://{client.request.headers['Host']}"
            frame = json.dumps(frame, ensure_ascii=False).replace(ORIGIN, origin)
        with suppress(ConnectionClosed):
            client.send(frame)

    def event(self, kind, **fields):
        return {"time": int(time.time()), "self_id": self.number, "post_type": kind} | fields

    def emit(self, frame):
        """To those who are connected now. Text and bytes go as they are."""
        for client in self.clients.copy():
            self.write(client, frame)

    def beat(self, seconds=30):
        status = {"online": self.online, "good": True}
        fields = {"meta_event_type": "heartbeat", "status": status, "interval": seconds * 1000}
        self.emit(self.event("meta_event", **fields))

    def keep_beating(self, seconds):
        while not self.closed.wait(seconds):
            self.beat(seconds)

    def answer(self, client, echo, retcode, data=None, message=""):
        status = "failed" if retcode else "ok"
        self.write(client, {
            "status": status, "retcode": retcode, "data": data, "message": message,
            "wording": message, "echo": echo, "stream": "normal-action",
        })  # fmt: skip

    def serve_client(self, client):
        given = client.request.headers.get("Authorization", "").split("Bearer ")[-1]
        if self.token and given != self.token:
            self.answer(client, None, 1403, message="token验证失败")
            return
        with self.lock:
            hello = self.event("meta_event", meta_event_type="lifecycle", sub_type="connect")
            self.write(client, hello)
            self.clients.add(client)
        with suppress(ConnectionClosed):
            for frame in client:
                if self.intercept:
                    threading.Thread(target=self.serve_call, args=(client, frame)).start()
                else:
                    self.serve_call(client, frame)
        self.clients.discard(client)

    def serve_call(self, client, frame):
        echo = None
        try:
            call = json.loads(frame)
            echo, action, params = call.get("echo", ""), call["action"], call.get("params") or {}
            self.calls.append((action, params if action != "upload_file_stream" else {}))
            self.check(action, params)

            def run():
                with self.lock:
                    return getattr(self, f"do_{action}")(**params)

            data = self.intercept(action, params, run) if self.intercept else run()
            self.answer(client, echo, 0, data)
        except FailedError as failure:
            self.answer(client, echo, failure.retcode, message=str(failure))
        except (ValueError, LookupError, TypeError) as fault:
            self.faults.append(f"{fault!r} in {frame[:200]!r}")
            self.answer(client, echo, 1400, message=repr(fault))

    def check(self, action, params):
        if action not in SCHEMAS:
            self.faults.append(f"there is no action {action}")
            raise FailedError(f"不支持的API {action}", 1404)
        schema = SCHEMAS[action]
        if missing := {key for key in schema if not key.endswith("?")} - set(params):
            raise ValueError(f"{missing} must be given")
        for key, value in params.items():
            if not isinstance(value, schema.get(key) or schema[f"{key}?"]):
                raise TypeError(f"{key} has the wrong type")

    def link(self, blob):
        return f"{ORIGIN}/download/{blob}?appid=1407&rkey={self.link_key}"

    def file_segment(self, kind, name, data, **more):
        """QQ names all but a file by its content."""
        blob = uuid.uuid4().hex
        self.blobs[blob] = data
        if kind != "file":
            name = f"{hashlib.md5(data).hexdigest().upper()}.{name.rpartition('.')[2]}"
        more |= {"file_id": blob} if kind == "file" else {}
        return segment(kind, file=name, file_size=str(len(data)), **more) | {"blob": blob}

    def add(self, peer, sender, segments, short_id=None, **fields):
        """Its id is 31 bits of a hash, in one table for all chats."""
        digest = hashlib.md5(f"{next(self.serials)}|{peer}|{self.token}".encode()).digest()
        short_id = short_id or int.from_bytes(digest[:4]) & 0x7FFFFFFF
        self.by_id[short_id] = message = Message(peer, sender, segments, short_id, **fields)
        self.messages.append(message)
        return message

    def render(self, message, links=True):
        segments = copy.deepcopy(message.segments)
        for each in segments:
            blob = each.pop("blob", None)
            if blob and links and (self.packet_backend or each["type"] == "image"):
                each["data"].setdefault("url", self.link(blob))
            elif blob and each["type"] != "file":
                each["data"]["url"] = f"/app/.config/QQ/nt_data/{each['data']['file']}"
        kind, number = message.peer
        sender = {"user_id": message.sender, "nickname": self.names[message.sender], "card": ""}
        codes = to_codes(segments)
        return self.event(
            "message_sent" if message.sender == self.number else "message",
            user_id=message.sender, time=message.time, message_id=message.id,
            message_seq=message.id, real_id=message.id, message_type=kind, raw_message=codes,
            sender=sender | ({"role": "member"} if kind == "group" else {}), font=14,
            sub_type="normal" if kind == "group" else "friend", message_format=self.post_format,
            message=segments if self.post_format == "array" else codes,
            **({"group_id": number, "group_name": "Team"} if kind == "group" else {}),
        ) | message.extra  # fmt: skip

    def post(self, peer, sender, segments, **fields):
        """Somebody writes. A file in a group makes a notice as well."""
        with self.lock:
            message = self.add(peer, sender, segments, **fields)
            if peer[0] == "group" and segments and segments[0]["type"] == "file":
                data = segments[0]["data"]
                file = {"id": data["file_id"], "name": data["file"], "busid": 102}
                self.emit(self.event(
                    "notice", notice_type="group_upload", group_id=peer[1], user_id=sender,
                    file=file | {"size": int(data["file_size"])},
                ))  # fmt: skip
            target = {"target_id": peer[1]} if peer[0] == "private" else {}
            self.emit(self.render(message) | target)
            return message

    def request(self, kind, user_id, **fields):
        """Gives its flag. `requests[flag]` is None until it is accepted or declined."""
        flag = str(next(self.serials))
        self.requests[flag] = None
        fields |= {"request_type": kind, "user_id": user_id, "comment": "", "flag": flag}
        self.emit(self.event("request", **fields))
        return flag

    def do_get_login_info(self):
        return {"user_id": self.number, "nickname": self.names[self.number]}

    def do_get_status(self):
        return {"online": self.online, "good": True, "stat": {}}

    def do_get_robot_uin_range(self):
        return [{"minUin": str(ROBOTS[0]), "maxUin": str(ROBOTS[-1])}]

    def do_nc_get_packet_status(self):
        if not self.packet_backend:
            raise FailedError("packetBackend不可用", 1400)

    def element(self, peer, kind, data):
        if kind == "text":
            return segment(kind, text=data["text"])
        if kind == "at":
            if data["qq"] != "all" and int(data["qq"]) not in self.names:
                raise FailedError("Get Uid Error")
            return segment(kind, qq=str(data["qq"])) if peer[0] == "group" else None
        if kind == "reply":
            if not re.fullmatch(r"\d+", str(data["id"])):
                raise ValueError("a reply's id must be a number")
            return segment(kind, id=str(data["id"])) if int(data["id"]) in self.by_id else None
        if kind not in {"image", "file"}:
            raise ValueError(f"a segment of the type {kind}")
        source = data["file"]
        inline = source.startswith("base64://")
        content = base64.b64decode(source[9:]) if inline else self.disk[source]
        if not content:
            raise FailedError("文件异常\uff0c大小为0")
        if kind == "image":
            return self.file_segment(kind, "png", content, summary=data.get("summary", ""))
        return self.file_segment(kind, data.get("name") or uuid.uuid4().hex, content)

    def send(self, peer, message, auto_escape=False, timeout=None):
        if isinstance(message, str):
            message = [segment("text", text=message)] if auto_escape else from_codes(message)
        message = message if isinstance(message, list) else [message]
        segments = [
            made for one in message if (made := self.element(peer, one["type"], one["data"]))
        ]
        if not segments or (timeout is not None and timeout <= 0):
            raise ValueError("there is nothing to send, or no time to send it")
        if len(segments) > 1 and any(each["type"] == "file" for each in segments):
            raise ValueError("a file must be a message of its own")
        if sum(len(each["data"].get("text", "")) for each in segments) > MAX_TEXT:
            raise ValueError("the text is too long")
        sent = self.add(peer, self.number, segments, failed=True)
        if not self.online:
            raise refused_by_qq(1006514, "网络连接异常!")
        if peer[0] == "group" and self.number not in self.groups.get(peer[1], ()):
            raise refused_by_qq(110, "你已被移出该群")
        if self.refusals:
            raise self.refusals.pop(0)
        sent.failed = False
        self.typing_until.pop(peer, None)
        return {"message_id": sent.id}

    def do_send_private_msg(self, user_id, group_id=None, **rest):
        if int(user_id) not in self.names and not group_id:
            raise FailedError("无法获取用户信息")
        return self.send(("private", int(user_id)), **rest)

    def do_send_group_msg(self, group_id, **rest):
        return self.send(("group", int(group_id)), **rest)

    def do_send_msg(self, message_type=None, user_id=None, group_id=None, **rest):
        if group_id and message_type != "private":
            return self.do_send_group_msg(group_id, **rest)
        return self.do_send_private_msg(user_id, group_id, **rest)

    def do_get_msg(self, message_id):
        if int(message_id) not in self.by_id:
            raise FailedError("消息不存在")
        return self.render(self.by_id[int(message_id)])

    def do_get_forward_msg(self, **params):
        if params["id"] not in self.forwards:
            raise FailedError("消息已过期或者为内层消息")
        return {"messages": [self.render(each) for each in self.forwards[params["id"]]]}

    def history(self, peer, message_seq=None, count=20, disable_get_url=False, **_):
        found = [each for each in self.messages if each.peer == peer]
        if message_seq:
            first = self.by_id.get(int(message_seq))
            found = found[found.index(first) :][:count] if first in found else []
        if not found:
            raise FailedError(f"消息{message_seq}不存在")
        return {"messages": [self.render(each, not disable_get_url) for each in found[-count:]]}

    def do_get_friend_msg_history(self, user_id, **rest):
        return self.history(("private", int(user_id)), **rest)

    def do_get_group_msg_history(self, group_id, **rest):
        return self.history(("group", int(group_id)), **rest)

    def do_get_group_member_list(self, group_id):
        members = self.groups[int(group_id)]
        return [{"group_id": int(group_id), "user_id": number} for number in members]

    def file_url(self, file_id, in_chat):
        self.do_nc_get_packet_status()
        for message in filter(lambda each: in_chat(each.peer), self.messages):
            if any(each["data"].get("file_id") == file_id for each in message.segments):
                return {"url": self.link(file_id)}
        raise FailedError("real fileUUID not found!")

    def do_get_group_file_url(self, group_id, file_id):
        return self.file_url(file_id, lambda peer: peer == ("group", int(group_id)))

    def do_get_private_file_url(self, file_id):
        return self.file_url(file_id, lambda peer: peer[0] == "private")

    def do_get_record(self, file, out_format):
        """It converts nothing, but says after the bytes what they would have become."""
        parts = (one for message in self.messages for one in message.segments)
        blob = next(one["blob"] for one in parts if one["data"].get("file") == file)
        return {"base64": base64.b64encode(self.blobs[blob] + f" {out_format}".encode()).decode()}

    def do_set_input_status(self, user_id, event_type):
        if event_type != 1:
            raise ValueError("only 1 is known to mean typing")
        self.typing_until["private", int(user_id)] = time.monotonic() + TYPING_SECONDS
        return {"result": 0, "errMsg": "success"}

    def do_set_friend_add_request(self, flag, approve=True, **_):
        if flag not in self.requests:
            raise FailedError("No such request")
        self.requests[flag] = str(approve).lower() != "false"

    do_set_group_add_request = do_set_friend_add_request

    def do_upload_file_stream(self, stream_id, chunk_data=None, chunk_index=None, **rest):
        if stream_id not in self.streams:
            if not rest.get("total_chunks"):
                raise FailedError("total_chunks required for new stream")
            self.streams[stream_id] = [None] * rest["total_chunks"]
        chunks = self.streams[stream_id]
        if chunk_data and chunk_index is not None:
            chunks[chunk_index] = base64.b64decode(chunk_data, validate=True)
            return {"type": "stream", "stream_id": stream_id, "status": "chunk_received"}
        path = f"/app/.config/QQ/NapCat/temp/upload_{uuid.uuid4()}"
        self.disk[path] = b"".join(self.streams.pop(stream_id))
        return {"type": "response", "status": "file_complete", "file_path": path}
