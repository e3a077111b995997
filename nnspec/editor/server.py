"""The Language Server Protocol, on pygls."""

import re
from pathlib import Path

from lsprotocol import types as lsp
from pygls.lsp.server import LanguageServer

from nnspec.diagnostics import Problem, Span
from nnspec.editor import shapes
from nnspec.editor.analysis import Analysis, analyse
from nnspec.editor.fixes import fixes
from nnspec.editor.offers import Offer, Word, offers, word_at
from nnspec.version import __version__

_KINDS = {
    "choice": lsp.CompletionItemKind.Class,
    "key": lsp.CompletionItemKind.Property,
    "variable": lsp.CompletionItemKind.Variable,
    "name": lsp.CompletionItemKind.Reference,
    "value": lsp.CompletionItemKind.EnumMember,
}


class _File:
    """One version of an open document. Columns count characters here, and the client's units on the wire."""

    def __init__(self, uri: str) -> None:
        document = server.workspace.get_text_document(uri)
        self.uri, self.version, self.codec = uri, document.version, document.position_codec
        self.lines = re.split(r"\r\n|\r|\n", document.source.removeprefix("\ufeff"))
        self.analysis: Analysis = analyse(Path(document.path).absolute(), "\n".join(self.lines))

    def position(self, line: int, column: int) -> lsp.Position:
        text = self.lines[line] if line < len(self.lines) else ""
        return lsp.Position(line, self.codec.client_num_units(text[:column]) + max(0, column - len(text)))

    def range(self, span: Span) -> lsp.Range:
        position = self.position if self.analysis.is_here(span) else lsp.Position
        return lsp.Range(
            position(span.line - 1, span.column - 1), position(span.end_line - 1, span.end_column - 1)
        )

    def location(self, span: Span) -> lsp.Location:
        uri = self.uri if self.analysis.is_here(span) else Path(span.source.name).absolute().as_uri()
        return lsp.Location(uri, self.range(span))

    def word(self, position: lsp.Position) -> Word:
        found = self.codec.position_from_client_units([f"{line}\n" for line in self.lines], position)
        return word_at(self.lines, found.line, found.character)

    def meaning(self, word: Word) -> Offer | None:
        found = offers(self.analysis, self.lines, word) if word.text else []
        return next((each for each in found if each.word == word.text), None)

    def diagnostic(self, problem: Problem) -> lsp.Diagnostic:
        """A mistake in a file that this one extends is shown at the `extends`."""
        places = [*([("the mistake is here", problem.span)] if problem.span else []), *problem.places]
        own = next((span for _, span in places if self.analysis.is_here(span)), None)
        origin = f"{problem.span}: " if problem.span and own != problem.span else ""
        if own and own.end_line > own.line:
            own = own._replace(end_line=own.line, end_column=len(self.lines[own.line - 1]) + 1)
        remarks = [
            *(f"note: {each}" for each in problem.notes),
            *([f"help: {problem.help}"] if problem.help else []),
        ]
        return lsp.Diagnostic(
            self.range(own) if own else lsp.Range(lsp.Position(0, 0), lsp.Position(0, 0)),
            "\n".join([origin + problem.message, *remarks]),
            lsp.DiagnosticSeverity.Error if problem.severity == "error" else lsp.DiagnosticSeverity.Warning,
            problem.code,
            source="nnspec",
            related_information=[
                lsp.DiagnosticRelatedInformation(self.location(span), role)
                for role, span in places
                if span[1:3] != (own and own[1:3]) or not self.analysis.is_here(span)
            ],
        )


# pygls counts lines as Python does, not as editors do, so it must not apply edits.
server = LanguageServer("nnspec", __version__, lsp.TextDocumentSyncKind.Full)
_files: dict[str, _File] = {}


def _file(uri: str) -> _File:
    return _files.get(uri) or _File(uri)


def _check(uri: str) -> None:
    file = _files[uri] = _File(uri)
    found = [file.diagnostic(each) for each in file.analysis.problems]
    server.text_document_publish_diagnostics(lsp.PublishDiagnosticsParams(uri, found, file.version))


@server.feature(lsp.TEXT_DOCUMENT_DID_OPEN)
def opened(params: lsp.DidOpenTextDocumentParams) -> None:
    _check(params.text_document.uri)


@server.feature(lsp.TEXT_DOCUMENT_DID_CHANGE)
def changed(params: lsp.DidChangeTextDocumentParams) -> None:
    _check(params.text_document.uri)


@server.feature(lsp.TEXT_DOCUMENT_DID_SAVE)
def saved(params: lsp.DidSaveTextDocumentParams) -> None:
    """Another open file may extend this one."""
    for uri in list(_files.keys() - {params.text_document.uri}):
        _check(uri)


@server.feature(lsp.TEXT_DOCUMENT_DID_CLOSE)
def closed(params: lsp.DidCloseTextDocumentParams) -> None:
    _files.pop(params.text_document.uri, None)
    server.text_document_publish_diagnostics(lsp.PublishDiagnosticsParams(params.text_document.uri, []))


@server.feature(lsp.TEXT_DOCUMENT_COMPLETION, lsp.CompletionOptions(trigger_characters=["$", "{", "["]))
def complete(params: lsp.CompletionParams) -> list[lsp.CompletionItem]:
    file = _file(params.text_document.uri)
    word = file.word(params.position)
    place = lsp.Range(file.position(word.line, word.start), file.position(word.line, word.end))
    wishes = server.client_capabilities.text_document
    takes_snippets = (
        wishes and wishes.completion and getattr(wishes.completion.completion_item, "snippet_support", False)
    )
    items = []
    for order, each in enumerate(offers(file.analysis, file.lines, word)):
        snippet = each.snippet if not word.is_key and (takes_snippets or each.role == "key") else None
        items.append(
            lsp.CompletionItem(
                each.word,
                kind=_KINDS[each.role],
                documentation=lsp.MarkupContent(lsp.MarkupKind.Markdown, each.text),
                sort_text=f"{order:05}" if each.role != "choice" else None,
                filter_text=each.word,
                text_edit=lsp.TextEdit(place, snippet or each.word),
                insert_text_format=lsp.InsertTextFormat.Snippet if snippet and "$" in snippet else None,
            )
        )
    return items


@server.feature(lsp.TEXT_DOCUMENT_HOVER)
def hover(params: lsp.HoverParams) -> lsp.Hover | None:
    file = _file(params.text_document.uri)
    word = file.word(params.position)
    meaning = file.meaning(word)
    text = "\n\n".join(
        filter(None, [shapes.hover(file.analysis, word.line, word.start), meaning and meaning.text])
    )
    return lsp.Hover(lsp.MarkupContent(lsp.MarkupKind.Markdown, text)) if text else None


@server.feature(lsp.TEXT_DOCUMENT_DEFINITION)
def definition(params: lsp.DefinitionParams) -> lsp.Location | None:
    file = _file(params.text_document.uri)
    word = file.word(params.position)
    if (meaning := file.meaning(word)) and meaning.at:
        return file.location(meaning.at)
    line = file.lines[word.line] if word.line < len(file.lines) else ""
    for match in re.finditer(r"[^\s\[\],'\"]+\.ya?ml", line):  # under `extends`
        if (
            match.start() <= word.start <= match.end()
            and (path := file.analysis.path.parent / match[0]).is_file()
        ):
            return lsp.Location(path.resolve().as_uri(), lsp.Range(lsp.Position(0, 0), lsp.Position(0, 0)))
    return None


@server.feature(lsp.TEXT_DOCUMENT_INLAY_HINT)
def hints(params: lsp.InlayHintParams) -> list[lsp.InlayHint]:
    file = _file(params.text_document.uri)
    return [
        lsp.InlayHint(file.position(line, column), text, lsp.InlayHintKind.Type, padding_left=True)
        for line, column, text in shapes.hints(file.analysis, file.lines)
        if params.range.start.line <= line <= params.range.end.line
    ]


@server.feature(lsp.TEXT_DOCUMENT_CODE_ACTION, lsp.CodeActionOptions([lsp.CodeActionKind.QuickFix]))
def actions(params: lsp.CodeActionParams) -> list[lsp.CodeAction]:
    file = _file(params.text_document.uri)
    return [
        lsp.CodeAction(
            fix.title,
            lsp.CodeActionKind.QuickFix,
            [file.diagnostic(problem)],
            is_preferred=True,
            edit=lsp.WorkspaceEdit({file.uri: [lsp.TextEdit(file.range(fix.span), fix.text)]}),
        )
        for problem in file.analysis.problems
        if problem.span and file.analysis.is_here(problem.span)
        if params.range.start.line < problem.span.line <= params.range.end.line + 1
        for fix in fixes(file.analysis, file.lines, problem)
    ]
