"""Finding things on MLboard's pages."""

from urllib.parse import urlencode


def visit(page, server, /, **view):
    page.goto(f"{server.url}/?{urlencode(view)}")


def column(page, name):
    return page.locator(f'td[data-column="{name}"]')


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)


def download(page, control):
    with page.expect_download() as started:
        control.click()
    return started.value.path()
