"""A blocking editor, on pygls's own client."""

import asyncio
from contextlib import contextmanager
from pathlib import Path

from lsprotocol import types as lsp
from pygls.lsp.client import LanguageClient
from pygls.workspace import TextDocument

CURSOR = "‸"


class Editor:
    def __init__(self, loop):
        self.loop, self.client, self.count, self.waiting = loop, LanguageClient("tests", "1"), 0, {}

        @self.client.feature(lsp.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)
        def published(params):
            if (future := self.waiting.pop(params.uri, None)) is not None:
                future.set_result(list(params.diagnostics))

        @self.client.feature(lsp.WORKSPACE_CONFIGURATION)
        def configuration(params):  # no catalogue of schemas is fetched
            return [
                {"schemaStore": {"enable": False}, "validate": True, "completion": True} for _ in params.items
            ]

    def wait(self, awaitable):
        return self.loop.run_until_complete(asyncio.wait_for(awaitable, 30))

    def diagnostics_after(self, action, uri=None):
        future = self.waiting[uri or self.uri] = self.loop.create_future()

        async def act():
            action()
            return await future

        return self.wait(act())

    def open(self, text, path=None):
        """A `CURSOR` in the text is where later requests are made. Returns the diagnostics."""
        self.count += 1
        before = text.partition(CURSOR)[0].split("\n")
        self.position = lsp.Position(len(before) - 1, len(before[-1].encode("utf-16-le")) // 2)
        self.uri, self.text = (
            Path(path or f"spec{self.count}.yaml").absolute().as_uri(),
            text.replace(CURSOR, ""),
        )
        self.document = lsp.TextDocumentIdentifier(self.uri)
        item = lsp.TextDocumentItem(self.uri, "yaml", 1, self.text)
        return self.diagnostics_after(
            lambda: self.client.text_document_did_open(lsp.DidOpenTextDocumentParams(item))
        )

    def edit(self, place, text):
        self.count += 1
        document = TextDocument(self.uri, self.text)
        document.apply_change(lsp.TextDocumentContentChangePartial(place, text))
        self.text = document.source
        params = lsp.DidChangeTextDocumentParams(
            lsp.VersionedTextDocumentIdentifier(self.count, self.uri),
            [lsp.TextDocumentContentChangeWholeDocument(self.text)],
        )
        return self.diagnostics_after(lambda: self.client.text_document_did_change(params))

    def completions(self):
        found = self.wait(
            self.client.text_document_completion_async(lsp.CompletionParams(self.document, self.position))
        )
        return {each.label: each for each in getattr(found, "items", found)}

    def hover(self):
        found = self.wait(
            self.client.text_document_hover_async(lsp.HoverParams(self.document, self.position))
        )
        return found.contents.value if found else ""

    def definition(self):
        return self.wait(
            self.client.text_document_definition_async(lsp.DefinitionParams(self.document, self.position))
        )

    def everything(self):
        return lsp.Range(lsp.Position(0, 0), lsp.Position(self.text.count("\n") + 1, 0))

    def hints(self):
        return self.wait(
            self.client.text_document_inlay_hint_async(lsp.InlayHintParams(self.document, self.everything()))
        )

    def actions(self):
        params = lsp.CodeActionParams(self.document, self.everything(), lsp.CodeActionContext([]))
        return self.wait(self.client.text_document_code_action_async(params))


@contextmanager
def editing(*command):
    completion = lsp.CompletionClientCapabilities(
        completion_item=lsp.ClientCompletionItemOptions(snippet_support=True)
    )
    wishes = lsp.ClientCapabilities(
        workspace=lsp.WorkspaceClientCapabilities(configuration=True),
        text_document=lsp.TextDocumentClientCapabilities(completion=completion),
    )
    with asyncio.Runner() as runner:
        editor = Editor(runner.get_loop())
        client = editor.client

        async def start():
            await client.start_io(*command)
            await client.initialize_async(lsp.InitializeParams(wishes))
            client.initialized(lsp.InitializedParams())

        async def stop():
            await client.shutdown_async(None)
            client.exit(None)
            await client.stop()

        editor.wait(start())
        try:
            yield editor
        finally:
            editor.wait(stop())
