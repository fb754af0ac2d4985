"""KML gives every placemark, name and ring that it holds."""

import zipfile
from datetime import UTC, datetime

import pytest

from spatial_assets import DeliveryError, check_delivery
from tests.support.reading import columns_of

POINT = "<Point><coordinates>9,48</coordinates></Point>"


def document(body):
    return f'<kml xmlns="http://www.opengis.net/kml/2.2"><Document>{body}</Document></kml>'


def placemark(body="", geometry=POINT):
    return f"<Placemark>{body}{geometry}</Placemark>"


def data(*pairs):
    cells = "".join(f'<Data name="{name}"><value>{value}</value></Data>' for name, value in pairs)
    return f"<ExtendedData>{cells}</ExtendedData>"


def ring(text):
    return f"<LinearRing><coordinates>{text}</coordinates></LinearRing>"


@pytest.fixture
def read(tmp_path):
    def read(body, name="a.kml", **options):
        (path := tmp_path / name).write_text(document(body), encoding="utf-8")
        return columns_of(path, **options)

    return read


def test_data_keeps_its_names_and_overwrites_nothing(read):
    cells = data(("name", "a"), ("description", "b"), ("名称", "c"), ("住所", "d"), ("x y", "e"))
    found = read(placemark(f"<name>own</name><description>text</description>{cells}"))
    names = ("Name", "description", "name2", "description2", "名称", "住所", "x y")
    assert [found[name][0] for name in names] == ["own", "text", "a", "b", "c", "d", "e"]


def test_repeated_data_is_numbered_and_data_stands_in_for_an_unused_element(read):
    found = read(placemark(data(("tag", "a"), ("tag", "b"), ("tag2", "c"), ("id", "7"))))
    assert [found[name][0] for name in ("tag", "tag3", "tag2", "id")] == ["a", "b", "c", "7"]


def test_schema_types_its_fields_but_never_cuts_a_value(read):
    cells = {"lanes": ("int", "2"), "width": ("int", "2.5"), "speed": ("double", "fast")}
    cells |= {"lit": ("bool", "1"), "code": ("string", "007"), "cell": ("int", "9" * 20)}
    fields = "".join(f'<SimpleField name="{n}" type="{t}"/>' for n, (t, _) in cells.items())
    values = "".join(f'<SimpleData name="{n}">{v}</SimpleData>' for n, (_, v) in cells.items())
    values += '<SimpleData name="undeclared">x</SimpleData>'
    marked = placemark(f"<ExtendedData><SchemaData>{values}</SchemaData></ExtendedData>")
    found = read(f"<Folder><Schema>{fields}</Schema>{marked}</Folder>")
    row = [found[name][0] for name in (*cells, "undeclared")]
    assert row == [2, 2.5, "fast", True, "007", "9" * 20, "x"]


def test_own_columns_keep_the_names_and_types_of_earlier_versions(tmp_path):
    (path := tmp_path / "a.kml").write_text(document(placemark()))
    moment = "timestamp[us, tz=UTC]"
    assert {column.name: column.type for column in check_delivery(path).columns} == {
        **dict.fromkeys(("id", "Name", "description", "altitudeMode", "icon", "folder"), "string"),
        **dict.fromkeys(("timestamp", "begin", "end"), moment),
        **dict.fromkeys(("tessellate", "extrude", "visibility", "drawOrder"), "int32"),
    }


@pytest.mark.parametrize(
    "text",
    [
        "9,48 10,49 11,48",
        "9,48, 10,49, 11,48,",
        "9,48\n,10,49\n,11,48",
        "9, 48 10 ,49\t11 , 48",
        "9, 48,\n10, 49,\n11, 48",
    ],
)
def test_coordinates_are_read_however_they_are_spaced(read, text):
    line = f"<LineString><coordinates>{text}</coordinates></LineString>"
    assert read(placemark(geometry=line))["geometry"] == ["LINESTRING (9 48, 10 49, 11 48)"]


@pytest.mark.parametrize("text", ["9,48,10,49,11,48", "9,1,48,7 9,2,48,8", "9,48 10", "9,48 x,y"])
def test_doubtful_coordinates_are_refused_with_their_placemark(read, text):
    line = f"<LineString><coordinates>{text}</coordinates></LineString>"
    with pytest.raises(DeliveryError, match=r'Feature 2 \("lane"\) .* its coordinates'):
        read(placemark() + placemark("<name>lane</name>", line))


def test_every_ring_and_member_is_kept(read):
    holes = ring("2,1 3,1 3,2 2,1") + ring("5,1 6,1 6,2")
    outer = f"<outerBoundaryIs>{ring('0,0 9,0 9,9 0,0')}</outerBoundaryIs>"
    track = "<gx:Track><when>2026-03-01T10:00:00Z</when><gx:coord>9 48 1</gx:coord>"
    shapes = [
        ring("0,0 1,0 1,1 0,0"),
        f"<Polygon>{outer}<innerBoundaryIs>{holes}</innerBoundaryIs></Polygon>",
        f"<MultiGeometry>{POINT}<Point><coordinates>9,49,5</coordinates></Point></MultiGeometry>",
        f"{track}<when>2026-03-01T11:00:00Z</when><gx:coord>9 49 2</gx:coord></gx:Track>",
        "",
    ]
    found = read("".join(placemark(geometry=shape) for shape in shapes))
    assert found["geometry"] == [
        "LINESTRING (0 0, 1 0, 1 1, 0 0)",
        "POLYGON ((0 0, 9 0, 9 9, 0 0), (2 1, 3 1, 3 2, 2 1), (5 1, 6 1, 6 2, 5 1))",
        "MULTIPOINT Z ((9 48 0), (9 49 5))",
        "LINESTRING Z (9 48 1, 9 49 2)",
        None,
    ]
    assert found["end"][3] == datetime(2026, 3, 1, 11, tzinfo=UTC)


def test_a_thousand_folders_are_one_layer_and_one_can_be_chosen(read):
    body = "".join(f"<Folder><name>f{n}</name>{placemark()}</Folder>" for n in range(1000))
    assert read(body, "reply.xml")["folder"] == [f"f{n}" for n in range(1000)]
    assert read(body, layer="f7")["folder"] == ["f7"]


@pytest.mark.parametrize("encoding", ["Shift_JIS", "UTF-16", "utf-8-sig"])
def test_declared_encoding_is_believed(tmp_path, encoding):
    declaration = f'<?xml version="1.0" encoding="{encoding.removesuffix("-sig")}"?>'
    text = declaration + document(placemark("<name>駅</name>"))
    (path := tmp_path / "a.kml").write_text(text, encoding=encoding)
    assert columns_of(path)["Name"] == ["駅"]


def test_kmz_with_one_filled_file_among_links_and_images_is_read(tmp_path):
    link = "<NetworkLink><Link><href>files/a.kml</href></Link></NetworkLink>"
    with zipfile.ZipFile(path := tmp_path / "a.kmz", "w") as kmz:
        kmz.writestr("doc.kml", document(link))
        kmz.writestr("files/a.kml", document(placemark("<name>a</name>")))
        kmz.writestr("files/icon.png", "image")
    assert columns_of(path)["Name"] == columns_of(path, layer="a")["Name"] == ["a"]


def test_old_kinds_of_placemark_are_features_and_a_tours_edits_are_not(read):
    schema = '<Schema name="Well" parent="Placemark"><SimpleField name="m" type="int"/></Schema>'
    tour = f"<gx:Tour><Update><Change>{placemark()}</Change></Update></gx:Tour>"
    assert read(f"{schema}<Well><m>12</m>{POINT}</Well>{tour}")["m"] == [12]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("<NetworkLink><Link><href>b.kml</href></Link></NetworkLink>", "points to other files"),
        ("<Folder>" * 2000 + "</Folder>" * 2000, "nested hundreds deep"),
        (placemark(geometry="<Circle><coordinates>9,48</coordinates></Circle>"), "<Circle>"),
    ],
    ids=["link", "depth", "circle"],
)
def test_what_cannot_be_read_is_refused_by_name(read, body, message):
    with pytest.raises(DeliveryError, match=message):
        read(body)


def test_placemarks_keep_their_order_and_folders_of_one_name_stay_apart(read):
    def folder(name, body):
        return f"<Folder><name>{name}</name>{body}</Folder>"

    first, second, third = (placemark(f"<name>{n}</name>") for n in "123")
    columns = read(
        folder("Open", folder("Wells", first) + second) + folder("Closed", folder("Wells", third))
    )
    assert columns["Name"] == ["1", "2", "3"]
    assert columns["folder"] == ["Open/Wells", "Open", "Closed/Wells"]


def test_track_keeps_the_values_at_its_vertices(read):
    track = (
        "<gx:Track><when>2026-01-01</when><when>2026-01-02</when>"
        "<gx:coord>9 48 0</gx:coord><gx:coord>9 49 0</gx:coord><ExtendedData><SchemaData>"
        '<gx:SimpleArrayData name="pulse"><gx:value>80</gx:value><gx:value>95</gx:value>'
        "</gx:SimpleArrayData></SchemaData></ExtendedData></gx:Track>"
    )
    columns = read(placemark(geometry=track))
    assert columns["pulse"] == ['["80", "95"]']
    assert columns["when"] == ['["2026-01-01", "2026-01-02"]']
